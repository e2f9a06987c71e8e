import hypothesis
import matplotlib

matplotlib.use("agg")
hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=15, database=None
)
hypothesis.settings.load_profile("seeded")
