"""What runs inside a worker. These files are copied there, and import nothing of ours."""
