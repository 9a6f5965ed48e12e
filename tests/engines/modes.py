"""Posteriors with several modes, worked out with none of the library's code."""

import numpy as np
import pandas as pd
import scipy


def _numbers(fit, labels, name):
    return np.array([fit.prior_[label].parameters[name] for label in labels])


def _moments(values, weights):
    mean = np.average(values, axis=0, weights=weights)
    return mean, np.average((values - mean) ** 2, axis=0, weights=weights)


def random_intercept_posterior(fit, x, y, group):
    """Means and sds of the slope, sigma and the group sd, by quadrature over the two scales."""
    intercept, slope, *scales = fit.prior_
    prior_mean, prior_sd = (_numbers(fit, [intercept, slope], name) for name in ("mu", "sigma"))
    of_sigma, of_sd = (scipy.stats.t(3, scale=each) for each in _numbers(fit, scales, "sigma"))
    # In units of the priors, whose intercept is the one at the mean of x.
    X = np.column_stack([np.ones(len(x)), x - x.mean()])
    table, codes = np.column_stack([X * prior_sd, y - X @ prior_mean]), pd.factorize(group)[0]
    sizes, means = np.bincount(codes), pd.DataFrame(table).groupby(codes).mean().to_numpy()
    within = table - means[codes]

    ratio = np.exp(np.arange(-14, 14, 0.04))[:, None]
    inflation = 1 + sizes * ratio**2
    C = within.T @ within + np.einsum("rg,gi,gj->rij", sizes / inflation, means, means)
    least = C[:, 2, 2] - (C[:, 2:, :2] @ np.linalg.solve(C[:, :2, :2], C[:, :2, 2:]))[:, 0, 0]
    sigma = np.sqrt(least / len(y))[:, None] * np.exp(np.linspace(-8, 8, 41) / np.sqrt(2 * len(y)))
    C = C[:, None] / sigma[..., None, None] ** 2
    covariance = np.linalg.inv(C[..., :2, :2] + np.eye(2))
    beta = (covariance @ C[..., :2, 2:])[..., 0]
    log_density = (
        (np.linalg.slogdet(covariance)[1] - np.log(inflation).sum(axis=1, keepdims=True)) / 2
        - (C[..., 2, 2] - (beta * C[..., 2, :2]).sum(axis=-1)) / 2
        - (len(y) - 2) * np.log(sigma)
        + np.log(ratio)
        + of_sigma.logpdf(sigma)
        + of_sd.logpdf(sigma * ratio)
    )
    weights = np.exp(log_density - log_density.max()).ravel()
    values = np.stack([prior_mean[1] + prior_sd[1] * beta[..., 1], sigma, sigma * ratio], axis=-1)
    mean, variance = _moments(values.reshape(-1, 3), weights)
    variance[0] += prior_sd[1] ** 2 * np.average(covariance[..., 1, 1].ravel(), weights=weights)
    return mean, np.sqrt(variance)


def student_t_posterior(fit, X, y, subsets, draws=12_000):
    """Means and sds of the slopes and sigma, and the ESS, by adaptive importance sampling.

    The proposal has a part at the mode reached from least squares on each subset of the rows.
    """
    *coefficients, _, _ = (label for label in fit.prior_ if label != "cor(coef)")
    prior_mean, prior_sd = (_numbers(fit, coefficients, name) for name in ("mu", "sigma"))
    width, of_nu = fit.prior_["sigma"].parameters["sigma"], fit.prior_["nu"].parameters
    fixed = fit._fit.model.main  # for the prior's correlations and centre, which `prior_` lacks
    of_slopes = fixed.joint.root if fixed.joint else np.diag(prior_sd[1:])
    whitening = np.linalg.inv(scipy.linalg.block_diag(prior_sd[0], of_slopes)).T
    A, rng = np.column_stack([np.ones(len(y)), X - fixed.centre]), np.random.default_rng(0)

    def log_density(points):
        beta, (sigma, nu) = points[:, :-2], np.exp(points[:, -2:].T)
        z = (y - beta @ A.T) / sigma[:, None]
        tails = (nu + 1) / 2 * np.log1p(z**2 / nu[:, None]).sum(axis=1)
        likelihood = len(y) * (scipy.stats.t.logpdf(0, nu) - np.log(sigma)) - tails
        prior = np.log(sigma) - 2 * np.log1p((sigma / width) ** 2 / 3)
        prior -= ((np.log(nu) - of_nu["mu"]) / of_nu["sigma"]) ** 2 / 2
        return likelihood + prior - (((beta - prior_mean) @ whitening) ** 2).sum(axis=1) / 2

    parts = []
    for rows, nu in subsets:
        beta = np.linalg.lstsq(A[rows], y[rows])[0]
        sd = np.std(y[rows] - A[rows] @ beta)
        # Whitened by that fit, and differenced in one batch.
        root = scipy.linalg.block_diag(
            sd * np.linalg.inv(np.linalg.qr(A[rows], mode="r")), 0.1, 0.2
        )
        start, moves = np.r_[beta, np.log([sd, nu])], 1e-4 * root.T

        def slope(z, start=start, root=root, moves=moves):
            at = start + root @ z
            return (log_density(at - moves) - log_density(at + moves)) / 2e-4

        def loss(z, start=start, root=root):
            return -log_density((start + root @ z)[None])[0]

        z = scipy.optimize.minimize(loss, 0 * start, jac=slope, options={"gtol": 1e-3}).x
        hessian = scipy.optimize.approx_fprime(z, slope, 1e-3)
        values, vectors = np.linalg.eigh(hessian + hessian.T)
        parts.append((start + root @ z, root @ vectors * np.sqrt(3 / np.abs(values))))

    for _ in range(3):
        size = len(start)
        standard = scipy.stats.multivariate_t(np.zeros(size), df=5)
        points = np.vstack([m + standard.rvs(draws // len(parts), rng) @ R.T for m, R in parts])
        by_part = np.array(
            [
                standard.logpdf(np.linalg.solve(R, (points - m).T).T) - np.linalg.slogdet(R)[1]
                for m, R in parts
            ]
        )
        log_weights = log_density(points) - scipy.special.logsumexp(by_part, axis=0)
        weights = scipy.special.softmax(np.nan_to_num(log_weights, nan=-np.inf))
        for at, own in enumerate(weights * scipy.special.softmax(by_part, axis=0)):
            if own.sum() > 1e-6 and own.sum() ** 2 > 10 * size * (own @ own):
                root = np.linalg.cholesky(np.cov(points.T, aweights=own))
                parts[at] = np.average(points, axis=0, weights=own), root
    values = np.column_stack([points[:, 1:-2], np.exp(points[:, -2])])[weights > 0]
    mean, variance = _moments(values, weights[weights > 0])
    return mean, np.sqrt(variance), 1 / (weights @ weights)
