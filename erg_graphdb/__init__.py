"""Find the communities that distance hides in spatial networks, in Neo4j or in memory."""

# Imported on first use, so that `erg --help` loads no numerical library.
lazy from .analysis.assortativity import AttributeAssessment, assess_attribute
lazy from .analysis.comparison import Comparison, compare_results
lazy from .analysis.overlap import overlap
lazy from .database import Database, StoredGraph, connect
lazy from .detection import detect
lazy from .errors import ConvergenceWarning, ErgError, ErgWarning, InputError
lazy from .formats import read, stream, write
lazy from .graph import SpatialGraph
lazy from .model.generator import PlantedModel, generate
lazy from .paper.distinguish import distinguish
lazy from .paper.limits import limits
lazy from .report import plot
lazy from .report.document import write_report
lazy from .report.phase import phase_diagram
lazy from .result import Result
lazy from .server import ManagedServer
lazy from .space import Space
lazy from .sweeps import sweep
lazy from .synthetic.kernels import Kernels

__all__ = [
    "AttributeAssessment",
    "Comparison",
    "ConvergenceWarning",
    "Database",
    "ErgError",
    "ErgWarning",
    "InputError",
    "Kernels",
    "ManagedServer",
    "PlantedModel",
    "Result",
    "Space",
    "SpatialGraph",
    "StoredGraph",
    "assess_attribute",
    "compare_results",
    "connect",
    "detect",
    "distinguish",
    "generate",
    "limits",
    "overlap",
    "phase_diagram",
    "plot",
    "read",
    "stream",
    "sweep",
    "write",
    "write_report",
]
