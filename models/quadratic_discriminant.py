"""The Gaussian discriminant with a covariance for each class (QDA), whose boundaries curve.

    y ~ Categorical(π),  x ~ MvNormal(μ[y], Σ[y])

Under flat priors the MAP is each class's share, mean, and covariance with the divisor nₖ.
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

coords = {"class": [0, 1, 2], "feature": features, "other_feature": features}
with pm.Model(coords=coords) as model:
    # Priors, which are conjugate. A Wishart precision is an inverse-Wishart covariance.
    class_prior = pm.Dirichlet("class_prior", a=np.ones(3), dims="class")
    matrix = ("class", "feature", "other_feature")
    precision = pm.Wishart("precision", nu=4, V=np.eye(2), dims=matrix)
    covariance = pm.Deterministic("covariance", pm.math.matrix_inverse(precision), dims=matrix)
    means = pm.MvNormal("means", mu=np.zeros(2), cov=covariance / 0.1, dims=("class", "feature"))

    # Likelihood: p(y) p(x | y)
    pm.Categorical("y", p=class_prior, observed=y)
    pm.MvNormal("x", mu=means[y], cov=covariance[y], observed=X)

# The same model in bayeslin. With method="map" and no prior, it gives the MLE.
prior = {
    "means": bl.Prior("ConjugateNormal", mu=0, kappa=0.1),
    "covariance": bl.Prior("InverseWishart", nu=4, psi=1),
}
formula = "target ~ alcohol + flavanoids"
estimator = bl.GaussianDiscriminant(formula, covariance="class", prior=prior, random_state=0)

if __name__ == "__main__":
    with model:
        mode = pm.find_MAP(jitter=False, return_inferencedata=True, backend="FAST_COMPILE")
        idata = pm.sample(chains=4, random_seed=0)
    print(az.summary(mode, var_names="~precision", kind="stats")["mean"])
    print(az.summary(idata, var_names="~precision"))
    print(estimator.fit(data))
    az.plot_forest(idata, var_names="means", combined=True).show()
