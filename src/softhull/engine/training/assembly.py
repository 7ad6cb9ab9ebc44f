"""From the decision functions that any solver found to a `Model`, with its warnings."""

from dataclasses import replace

import numpy as np

from softhull._arrays import Records
from softhull.engine import certificate
from softhull.engine.certificate import REASONS, STATIONARY, Certificate, Reason
from softhull.engine.kernels.base import overflow
from softhull.engine.models.model import Findings, Model
from softhull.engine.models.readouts import Calibration, Classes
from softhull.engine.settings import Settings
from softhull.engine.training import advice
from softhull.engine.training.formulations.base import Formulation
from softhull.engine.training.functions import DecisionFunctions, Fit
from softhull.engine.training.space import Reusable, Solver


def assembled(
    solver: Solver[Reusable],
    formulation: Formulation,
    functions: DecisionFunctions,
    settings: Settings,
) -> Fit:
    data = solver.data
    figures = functions.figures
    calibrator = functions.calibrator
    readout = data.readout(calibrator.result() if calibrator else Calibration())
    expansion, intercept = solver.expansion(formulation, functions, readout.sign)
    if not np.isfinite(intercept).all():
        raise overflow()
    steps = np.minimum(figures["steps"], 2**31 - 1).astype(np.int32)
    findings = Findings(
        # As in scikit-learn, a classifier has an array even for one function.
        n_iter=steps if len(steps) > 1 or isinstance(readout, Classes) else int(steps[0]),
        fit_status=int(not certificate.reasons(functions.certificates) <= {*STATIONARY}),
    )
    model = Model(
        expansion, intercept, readout, certified(solver, functions.certificates), findings
    )
    model = replace(model, findings=formulation.findings(model, functions, data))
    warnings = solver.remarks(functions) + advice.convergence_warnings(
        formulation, functions, data, settings
    )
    return Fit(model, warnings, float(figures["work"].max()), float(figures["seconds"].sum()))


def certified(solver: Solver[Reusable], table: Records) -> Certificate:
    """The certificate of a whole model, from those of its functions."""
    if solver.solved_reason != Reason.OPTIMAL:
        solved = table["reason"] == REASONS.index(Reason.OPTIMAL)
        table["reason"][solved] = REASONS.index(solver.solved_reason)
    return certificate.of_table(table)
