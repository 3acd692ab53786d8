# The callbacks of ROS 2 nodes: subscriptions, timers and services. docs/models.md says how to trace them.
name: ros2_callback
# A reentrant callback runs on several threads at once, and one that spins an executor runs others on its own thread.
key: [vtid, callback]
states: [idle, running]
names: {event: ros2:rclcpp_callback_register, key: [vpid, callback], name: symbol}
transitions:
  - event: ros2:callback_start
    from: idle
    to: running
  - event: ros2:callback_end
    from: running
    to: idle
