"""What every device shares: limits, quotes, the journal and the delivery of jobs."""
