"""Local stand-ins for Slack, Teams, Discord and PagerDuty. Each refuses what the service's documented format does not
allow, and notes what the service would show, and which part of that it would parse as markup."""

import http.server
import json
import re
import threading
from datetime import datetime

ROUTING_KEY = "0123456789abcdef0123456789abcdef"


def need(condition, complaint):
    if not condition:
        raise ValueError(complaint)


def members(value, required, optional=""):
    need(isinstance(value, dict) and set(required.split()) <= set(value), f"needs {required}")
    need(set(value) <= set(f"{required} {optional}".split()), f"has more than {required} {optional}")
    return value


def text(value, longest):
    need(isinstance(value, str) and 0 < len(value) <= longest, f"a text must have 1 to {longest} characters")
    return value


def outside_code(markdown):
    return "".join(markdown.split("```")[::2])


def slack(body):
    members(body, "text", "blocks mrkdwn unfurl_links unfurl_media")
    # Mattermost shows only this, and both act on <...> wherever it is.
    parsed = outside_code(text(body["text"], 4000)) + "".join(re.findall("<.*?>", body["text"]))
    shown = []
    for block in body.get("blocks", []):
        inner = members(members(block, "type text")["text"], "type text", "emoji")
        need(block["type"] == "section" or (block["type"], inner["type"]) == ("header", "plain_text"), "invalid_blocks")
        shown.append(text(inner["text"], 150 if block["type"] == "header" else 3000))
        parsed += "" if inner["type"] == "plain_text" and inner.get("emoji") is False else inner["text"]
    shown = "\n".join(shown) or body["text"]
    return shown.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&"), parsed


def teams(body):
    need(members(body, "type attachments")["type"] == "message" and len(json.dumps(body)) <= 28000, "not a message")
    (attachment,) = body["attachments"]
    members(attachment, "contentType content", "contentUrl")
    need(attachment["contentType"] == "application/vnd.microsoft.card.adaptive", "not a card")
    card = members(attachment["content"], "type version body", "$schema")
    need(card["type"] == "AdaptiveCard" and "1.2" <= card["version"] <= "1.5", "not a card that has rich text")
    shown = []
    for block in card["body"]:
        need(members(block, "type inlines")["type"] == "RichTextBlock", "only rich text is free of Markdown")
        for run in block["inlines"]:
            need(members(run, "type text", "weight color isSubtle")["type"] == "TextRun", "not a run")
            need(run.get("color", "default") in ("default", "good", "warning", "attention"), "no such colour")
            shown.append(text(run["text"], 28000))
    return "\n".join(shown), "".join(re.findall(r"\{\{(?:DATE|TIME).*?\}\}", "".join(shown)))


def discord(body):
    content = text(members(body, "content", "allowed_mentions flags username")["content"], 2000)
    need(not body.get("flags", 0) & ~(4 | 4096), "no such flag")
    return content, outside_code(content) if body.get("allowed_mentions") == {"parse": []} else content


def pagerduty(body):
    members(body, "routing_key event_action dedup_key payload", "client")
    need(body["routing_key"] == ROUTING_KEY, "Invalid routing key")
    need(body["event_action"] in ("trigger", "acknowledge", "resolve") and text(body["dedup_key"], 255), "bad action")
    payload = members(body["payload"], "summary source severity", "timestamp component group class custom_details")
    need(payload["severity"] in ("critical", "error", "warning", "info"), "no such severity")
    need(text(payload["source"], 255) and datetime.fromisoformat(payload["timestamp"]).tzinfo, "no time zone")
    return text(payload["summary"], 1024), ""


SERVICES = {"slack": (slack, 200), "teams": (teams, 202), "discord": (discord, 204), "pagerduty": (pagerduty, 202)}


class Service:
    """`busy` is how many requests it will first turn away, as over its rate limit."""

    def __init__(self, test, name, busy=0):
        self.name, self.busy, self.bodies, self.shown, self.parsed, self.refusals = name, busy, [], [], [], []
        service = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                status, reply = service.take(self.headers, self.rfile.read(int(self.headers["Content-Length"])))
                self.send_response(status)
                self.send_header("Content-Length", str(len(reply)))
                self.end_headers()
                self.wfile.write(reply.encode())

            def log_message(self, *_):
                pass

        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{server.server_port}/hooks/secret"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        test.addCleanup(server.server_close)
        test.addCleanup(server.shutdown)

    def take(self, headers, data):
        judge, status = SERVICES[self.name]
        if self.busy:
            self.busy -= 1
            return 429, "rate_limited"
        try:
            need(headers["Content-Type"] == "application/json" and not headers["Authorization"], "bad headers")
            body = json.loads(data.decode())
            shown, parsed = judge(body)
        except (ValueError, KeyError, TypeError) as complaint:
            self.refusals.append(str(complaint))
            return 400, str(complaint)
        self.bodies.append(body)
        self.parsed.append(parsed)
        self.shown.append(shown)
        return status, "ok" if status == 200 else ""
