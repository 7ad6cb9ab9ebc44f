from . import geometry as geometry
from . import model_selection as model_selection
from . import plot as plot
from .engine.certificate import Certificate as Certificate
from .estimators.adoption import from_sklearn as from_sklearn
from .estimators.audit import certify as certify
from .estimators.classifiers import SVC as SVC
from .estimators.classifiers import BudgetSVC as BudgetSVC
from .estimators.classifiers import NuSVC as NuSVC
from .estimators.linear import LinearSVC as LinearSVC
from .estimators.linear import LinearSVR as LinearSVR
from .estimators.linear import l1_min_c as l1_min_c
from .estimators.novelty import SVDD as SVDD
from .estimators.novelty import OneClassSVM as OneClassSVM
from .estimators.patching import patch_sklearn as patch_sklearn
from .estimators.patching import unpatch_sklearn as unpatch_sklearn
from .estimators.reduced import ReducedSet as ReducedSet
from .estimators.regressors import SVR as SVR
from .estimators.regressors import NuSVR as NuSVR
from .exporting import to_onnx as to_onnx
from .libsvm_files import read_libsvm_model as read_libsvm_model
from .libsvm_files import write_libsvm_model as write_libsvm_model
from .model_selection.search_cv import SearchCV as SearchCV
from .saving import load as load
from .saving import save as save
from .tables.model import TableModel as TableModel

__version__: str
