"""Running several solvers on one problem or a family, and judging whether they agree."""
