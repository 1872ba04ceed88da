"""Running several solvers on one problem, and judging whether they agree."""
