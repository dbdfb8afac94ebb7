"""Figures beside their targets, as Markdown."""

from dataclasses import dataclass

HEADER = "| work | figure | target | verdict |\n| --- | --- | --- | --- |"


@dataclass(frozen=True)
class Row:
    work: str
    figure: str
    target: str
    reached: bool

    def __str__(self) -> str:
        return f"| {self.work} | {self.figure} | {self.target} | {'pass' if self.reached else 'miss'} |"
