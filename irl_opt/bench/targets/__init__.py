"""The project's goals for speed and quality, which `irl-opt bench --targets` measures."""
