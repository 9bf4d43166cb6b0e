"""Rows as users hold them, backgrounds, and the sample that stands for a large one."""
