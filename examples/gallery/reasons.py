"""Which measurements made the model call this tumour malignant, and which matter in general?"""

from matplotlib import pyplot as plt
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from softhull import SVC, explain, plot

cancer = load_breast_cancer()
X, new, y, _ = train_test_split(cancer.data, cancer.target == 0, random_state=0)
model = make_pipeline(StandardScaler(), SVC()).fit(X, y)

reasons = explain(model, new, background=X[:50])
reasons.feature_names[:] = cancer.feature_names
total = reasons.base_values[0] + reasons.values[0].sum()
print(f"The reasons add up to {total:.3f}, and the model gives", end=" ")
print(f"{model.decision_function(new[:1])[0]:.3f}.")

_, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
plot.contributions(reasons, row=0, most=8, ax=left)
plot.contributions(reasons, most=8, ax=right)
plt.show()
