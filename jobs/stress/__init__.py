"""Large jobs and injected faults."""
