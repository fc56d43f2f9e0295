"""Each check reads the canonical form and yields findings."""
