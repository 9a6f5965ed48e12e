"""One-vs-rest: each of K classes has a logistic regression against all the others.

    [y = k] ~ Bernoulli(sigmoid(wₖ·x + bₖ)), for each class k

The class with the highest score wins. Unlike softmax's, the K probabilities need not sum to one.
Under flat priors the MAP is the K separate maximum likelihood estimates.
"""

import arviz as az
import numpy as np
import pymc as pm
from sklearn.datasets import load_wine

import bayeslin as bl

# The cultivar of 178 wines, from two measurements: Forina and others, in the UCI repository.
data = load_wine(as_frame=True).frame
features = ["alcohol", "flavanoids"]
data[features] = (data[features] - data[features].mean()) / data[features].std()
X, y = data[features].to_numpy(), data["target"].to_numpy()
is_class = np.eye(3, dtype=int)[y]

with pm.Model(coords={"term": features, "class": [0, 1, 2]}) as model:
    # Priors
    intercept = pm.Normal("intercept", mu=0, sigma=5, dims="class")
    coef = pm.Normal("coef", mu=0, sigma=2.5, dims=("term", "class"))

    # Likelihood
    pm.Bernoulli("y", p=pm.math.sigmoid(intercept + X @ coef), observed=is_class)

# The same model in bayeslin. With method="map" and no prior, it gives the MLE.
prior = {
    "Intercept": bl.Prior("Normal", mu=0, sigma=5),
    "coef": bl.Prior("Normal", mu=0, sigma=2.5),
}
formula = "target ~ alcohol + flavanoids"
estimator = bl.LogisticRegression(formula, multiclass="ovr", prior=prior, random_state=0)

if __name__ == "__main__":
    with model:
        mode = pm.find_MAP(jitter=False, return_inferencedata=True, backend="FAST_COMPILE")
        idata = pm.sample(chains=4, random_seed=0)
    print(az.summary(mode, kind="stats")["mean"])
    print(az.summary(idata))
    print(estimator.fit(data))
    az.plot_forest(idata, combined=True).show()
