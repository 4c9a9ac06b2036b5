"""What runs outside this process: scripts, sandboxes and the cluster."""
