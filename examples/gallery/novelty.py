"""A boundary around normal rows, tuned with no example of a novel one."""

from matplotlib import pyplot as plt
from sklearn.datasets import make_moons

from softhull import OneClassSVM, SearchCV, plot

X, new = (make_moons(count, noise=0.08, random_state=count)[0] for count in (600, 5000))
models = {
    "too tight": OneClassSVM(nu=0.05, gamma=100),
    "tuned": SearchCV(OneClassSVM(nu=0.05)),
}
_, axes = plt.subplots(1, 2, figsize=(10, 3.4), layout="constrained")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    print(f"{name}: rejects {(model.fit(X).predict(new) < 0).mean():.1%} of new normal rows")
    plot.boundary(model, X, ax=ax).set_title(name)
axes[0].get_legend().remove()
plt.show()
