units += {}
