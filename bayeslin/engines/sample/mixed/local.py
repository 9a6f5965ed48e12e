"""The blocked kernel, where each slope has a scale of its own that is drawn given the slope."""

from __future__ import annotations

from bayeslin.engines.sample.mixed.blocked import BlockedKernel
from bayeslin.mixed.approximation import Transport
from bayeslin.posterior import Params
from bayeslin.regression.shrinkage.local_scales import HorseshoeRegression


class LocalKernel(BlockedKernel):
    accepted_moves = 0.33  # the local scales are the slowest to mix

    def step(self, gain: float) -> Params:
        joint, model = self.joint, self.joint.model
        assert isinstance(model, HorseshoeRegression)
        effects = [joint.arrangement.part(self.coefficients, at) for at in range(len(model.terms))]
        hyper = model.redrawn(self.position, effects, self.rng)[:, len(joint.fixed) :]
        transport = Transport(self.density.approximation, hyper)
        self.place(transport, transport.locate(self.coefficients))
        return super().step(gain)
