"""Runs the real daemon through seeded faults, and checks that it keeps its promises."""
