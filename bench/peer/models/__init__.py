"""The models of plain_workloads.py. Each forward returns the loss."""
