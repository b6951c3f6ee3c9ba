"""The model in plain Python and dicts, to check the compiled one. It shares only the extracted features.

It has no bound on memory and never suspects drift, so it stands for a roomy model on a steady stream.
"""

from collections import Counter, defaultdict
from math import exp, log, sqrt

FAMILIES = 3
BAYES_ALONE, PERCEPTRON_ALONE = [1, 1, 1, 0, 1], [0, 0, 0, 2, 0.3]
MARGIN = 1.3


def family(key):
    return key & 3


def dot(one, other):
    return sum(a * b for a, b in zip(one, other, strict=True))


class Bayes:
    def __init__(self, multi_label):
        self.multi_label = multi_label
        self.counts, self.totals = defaultdict(Counter), Counter()
        self.mass, self.volume = Counter(), Counter()
        self.events = self.total_volume = 0
        self.salience = {}

    def share(self, label):
        average = (self.total_volume + 1) / (self.events + 1)
        return (self.volume[label] + average) / (self.total_volume + average * len(self.mass))

    def prior(self, label):
        if self.multi_label:
            return log((self.mass[label] + 1) / (self.events - self.mass[label] + 1))
        return log((self.mass[label] + 1) / (self.events + len(self.mass)))

    def evidence(self, features, label):
        sums = [0.0] * FAMILIES
        for key, weight in features.items():
            if key in self.totals:
                ratio = (self.counts[key][label] / self.share(label) + 2) / 2
                common = (self.totals[key] + 2) / 2 if self.multi_label else 1
                sums[family(key)] += weight * log(ratio / common)
        length = sqrt(1 + sum(weight**2 for weight in features.values()))
        return [total / length for total in sums]

    def learn(self, features, truths):
        self.events += 1
        self.total_volume += sum(features.values())
        for truth in truths:
            self.mass[truth] += 1
            self.volume[truth] += sum(features.values())
        for key, weight in features.items():
            self.totals[key] += weight
            self.counts[key].update(dict.fromkeys(truths, weight))
            total = self.totals[key]
            excess = sum(max(n - total * self.share(label), 0) for label, n in self.counts[key].items())
            self.salience[key] = sqrt(excess / (total + 4))


class Perceptron:
    def __init__(self):
        self.weights, self.wear = defaultdict(Counter), Counter()

    def score(self, inputs, label):
        return sum(self.weights[key][label] * value for key, value in inputs.items())

    def correct(self, inputs, corrections, importance):
        corrections = {label: importance * max(-1, min(1, amount)) for label, amount in corrections.items()}
        largest = max(map(abs, corrections.values()), default=0)
        for key, value in inputs.items():
            self.wear[key] += 14 * (largest * value) ** 2
            for label, amount in corrections.items():
                self.weights[key][label] += 0.9 * value * amount / sqrt(1 + self.wear[key])


class Blend:
    def __init__(self):
        self.trust, self.trust_wear = [0.6, 0.6, 0.6, 1.5, 1.0], Counter()
        self.bias, self.bias_wear = Counter(), Counter()

    def learn(self, signals, errors):
        for at, rate in enumerate([0.25, 0.25, 0.25, 0.5]):
            slope = sum(error * signals[label][at] for label, error in errors.items())
            self.trust_wear[at] += slope**2
            self.trust[at] += rate * slope / sqrt(1.6 + self.trust_wear[at])
        for label, error in errors.items():
            self.bias_wear[label] += error**2
            self.bias[label] += 0.1 * error / sqrt(1.6 + self.bias_wear[label])


class NaiveModel:
    def __init__(self, multi_label=False, balance=False):
        self.multi_label, self.balance = multi_label, balance
        self.bayes, self.perceptron, self.blend = Bayes(multi_label), Perceptron(), Blend()

    def predict_then_learn(self, features, truths):
        """Probabilities by label for the blend, naive Bayes and the perceptron. `truths` may be None."""
        inputs = self._inputs(features)
        signals = {
            label: [
                *self.bayes.evidence(features, label),
                self.perceptron.score(inputs, label),
                self.bayes.prior(label),
            ]
            for label in self.bayes.mass
        }
        answers = [
            self._probabilities(signals, self.blend.trust, self.blend.bias, self.balance),
            self._probabilities(signals, BAYES_ALONE, Counter(), self.balance),
            self._probabilities(signals, PERCEPTRON_ALONE, Counter(), self.balance),
        ]
        if truths is not None:
            if set(truths) <= set(signals):
                belief = self._probabilities(signals, self.blend.trust, self.blend.bias, balance=False)
                self.blend.learn(signals, {label: (label in truths) - p for label, p in belief.items()})
            scores = {label: row[3] + 0.15 * sum(row[:FAMILIES]) for label, row in signals.items()}
            scores |= {truth: 0 for truth in truths if truth not in scores}
            importance = 1
            if self.balance and not self.multi_label:
                importance = (self.bayes.events / len(scores) + 20) / (self.bayes.mass[truths[0]] + 20)
            self.perceptron.correct(inputs, self._corrections(scores, truths), importance)
            self.bayes.learn(features, truths)
        return answers

    def _inputs(self, features):
        salience = self.bayes.salience
        raw = {key: weight * (0.03 + salience[key]) for key, weight in features.items() if key in salience}
        length = sqrt(0.125 + sum(value**2 for value in raw.values()))
        return {key: value / length for key, value in raw.items()}

    def _probabilities(self, signals, trust, bias, balance):
        logits = {label: dot(trust, row) + bias[label] for label, row in signals.items()}
        for label in logits if balance else ():
            mass = self.bayes.mass[label] + 1
            logits[label] -= trust[-1] * (signals[label][-1] - log(mass / (mass + 20)))
        if self.multi_label:
            return {label: 1 / (1 + exp(-logit)) for label, logit in logits.items()}
        return {label: exp(logit) / sum(map(exp, logits.values())) for label, logit in logits.items()}

    def _corrections(self, scores, truths):
        rivals = sorted((label for label in scores if label not in truths), key=lambda label: -scores[label])
        if self.multi_label:
            raised = {truth: MARGIN - scores[truth] for truth in truths if scores[truth] < MARGIN}
            return raised | {
                rival: -MARGIN - scores[rival] for rival in rivals[:3] if scores[rival] > -MARGIN
            }
        shortfall = MARGIN - (scores[truths[0]] - scores[rivals[0]]) if rivals else 0
        return {truths[0]: shortfall, rivals[0]: -shortfall} if shortfall > 0 else {}
