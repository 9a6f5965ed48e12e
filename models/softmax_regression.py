"""Softmax regression: each of K classes has a linear score, and the scores give its probability.

    y ~ Categorical(softmax(w₁·x + b₁, ..., wₖ·x + bₖ))

Adding one vector to every class changes no probability, so the classes' vectors are made to sum to
zero. Under flat priors the MAP is the maximum likelihood estimate.
"""

import arviz as az
import pymc as pm
from sklearn.datasets import load_wine

import bayeslin as bl

# The cultivar of 178 wines, from two measurements: Forina and others, in the UCI repository.
data = load_wine(as_frame=True).frame
features = ["alcohol", "flavanoids"]
data[features] = (data[features] - data[features].mean()) / data[features].std()
X, y = data[features].to_numpy(), data["target"].to_numpy()

with pm.Model(coords={"term": features, "class": [0, 1, 2]}) as model:
    # Priors, which sum to zero along the last axis
    intercept = pm.ZeroSumNormal("intercept", sigma=5, dims="class")
    coef = pm.ZeroSumNormal("coef", sigma=2.5, dims=("term", "class"))

    # Likelihood
    pm.Categorical("y", p=pm.math.softmax(intercept + X @ coef, axis=-1), observed=y)

# The same model in bayeslin. With method="map" and no prior, it gives the MLE.
prior = {
    "Intercept": bl.Prior("Normal", mu=0, sigma=5),
    "coef": bl.Prior("Normal", mu=0, sigma=2.5),
}
estimator = bl.LogisticRegression("target ~ alcohol + flavanoids", prior=prior, random_state=0)

if __name__ == "__main__":
    with model:
        mode = pm.find_MAP(jitter=False, return_inferencedata=True, backend="FAST_COMPILE")
        idata = pm.sample(chains=4, random_seed=0)
    print(az.summary(mode, kind="stats")["mean"])
    print(az.summary(idata))
    print(estimator.fit(data))
    az.plot_forest(idata, combined=True).show()
