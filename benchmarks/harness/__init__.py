"""What every benchmark shares: graphs, checks, timing and reports, on either device."""
