"""scripts/doors: what taught detectors count on real clips."""
