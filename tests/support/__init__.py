"""What the tests, the fixtures and the benchmarks share."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "fixtures" / "cdf"
DEMO = ROOT / "fixtures" / "demo"
