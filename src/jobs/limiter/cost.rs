//! What an attempt costs at some limit, and how that differs from a baseline.

/// The excess to aim for: 22% more latency, or 5% more refusals.
pub const TARGET: f64 = 0.2;
pub const REFUSAL_WEIGHT: f64 = 4.0;

#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    /// The mean of ln(seconds), which a few very slow calls hardly move.
    pub latency: f64,
    /// The geometric mean of the latency over its plain mean. A queue adds the same wait to quick
    /// and slow calls, and so moves the geometric mean by that much more.
    pub evenness: f64,
    /// ln(attempts for each one served).
    pub refusals: f64,
    /// The standard error of `refusals`.
    pub error: f64,
}

impl Cost {
    pub fn over(self, baseline: Self) -> Excess {
        let latency = (baseline.evenness * (self.latency - baseline.latency).exp_m1()).ln_1p();
        let (refusals, noise) = (self.refusals - baseline.refusals, baseline.error);
        Excess { latency, refusals: refusals - refusals.clamp(-noise, noise) }
    }

    /// By how much the total excess fell from this reading to a `later` one, beyond their noise.
    pub fn fall_to(self, later: Self) -> f64 {
        self.over(Self { error: self.error.hypot(later.error), ..later }).total()
    }

    pub fn mean(self, other: Self) -> Self {
        Self {
            latency: self.latency.midpoint(other.latency),
            evenness: self.evenness.midpoint(other.evenness),
            refusals: self.refusals.midpoint(other.refusals),
            error: self.error.midpoint(other.error),
        }
    }
}

/// As logarithms. Once a service is saturated, their sum grows as the logarithm of the limit does.
#[derive(Clone, Copy, Debug)]
pub struct Excess {
    latency: f64,
    refusals: f64,
}

impl Excess {
    pub fn total(self) -> f64 {
        self.latency + REFUSAL_WEIGHT * self.refusals
    }

    /// Whether it confirms the baseline. The side that would raise that is the stricter one.
    pub fn is_negligible(self) -> bool {
        let range = -TARGET / 2.0..TARGET / 4.0;
        range.contains(&self.latency) && range.contains(&(REFUSAL_WEIGHT * self.refusals))
    }

    pub fn is_mostly_refusals(self) -> bool {
        REFUSAL_WEIGHT * self.refusals > self.latency
    }

    /// ln(limit / capacity).
    pub fn overload(self) -> f64 {
        self.latency.max(0.0) + self.refusals.max(0.0)
    }

    /// By how much ln(limit) must fall to bring the total to the target.
    pub fn cut(self) -> f64 {
        self.overload() * (1.0 - TARGET / self.total().max(TARGET))
    }
}
