"""Running experiments: `sweep` and `train`, over planning, the loop, execution and storage."""
