//! The engine against a plain version of the experiment in `f64`, which shares only the random draws.

use syrinx_experiments::Level;
use syrinx_experiments::random::{LANES, Stream};
use syrinx_experiments::song::{
    Advantage, LogProbability, Model, Parameters, RewardPer, Role, Targets, Tutor, Weights,
};
use syrinx_experiments::tensors::Tensors;

use crate::support::{OPTIONS, bytes, condition, metric, rewards, run};

type Matrix = Vec<Vec<f64>>;

/// The next `[notes][columns]` numbers of a stream.
fn draw(notes: usize, columns: usize, fill: impl FnOnce(&mut [[f32; LANES]])) -> Matrix {
    let mut lanes = vec![[0.0; LANES]; notes.div_ceil(LANES) * columns];
    fill(&mut lanes);
    let at = |note: usize, column: usize| f64::from(lanes[note / LANES * columns + column][note % LANES]);
    (0..notes).map(|note| (0..columns).map(|column| at(note, column)).collect()).collect()
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn squared_distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum()
}

fn clamp(values: &[f64], limit: f32) -> Vec<f64> {
    values.iter().map(|value| value.clamp((-limit).into(), limit.into())).collect()
}

/// Two layers' weights and biases, in PyTorch's order and layout.
#[derive(Clone)]
struct Mlp([Vec<f64>; 4]);

impl Mlp {
    fn initial(parameters: &Parameters, role: Role, seed: u64) -> Self {
        let Weights { hidden, output } = Weights::initial(Level::new(), parameters, role, seed);
        Self([hidden.weight, hidden.bias, output.weight, output.bias].map(|it| it.into_iter().map(f64::from).collect()))
    }

    fn zeros(&self) -> Self {
        Self(self.0.each_ref().map(|array| vec![0.0; array.len()]))
    }

    fn layer(&self, layer: usize, input: &[f64]) -> Vec<f64> {
        self.0[2 * layer]
            .chunks(input.len())
            .zip(&self.0[2 * layer + 1])
            .map(|(row, bias)| dot(row, input) + bias)
            .collect()
    }

    fn hidden(&self, state: &[f64]) -> Vec<f64> {
        self.layer(0, state).iter().map(|sum| sum.max(0.0)).collect()
    }

    fn output(&self, state: &[f64]) -> Vec<f64> {
        self.layer(1, &self.hidden(state))
    }

    /// The gradient of the mean of `loss(note, output)`. The loss itself is differentiated numerically.
    fn gradient(&self, states: &Matrix, loss: impl Fn(usize, &[f64]) -> f64) -> Self {
        let mut gradient = self.zeros();
        for (note, state) in states.iter().enumerate() {
            let (hidden, output) = (self.hidden(state), self.output(state));
            for index in 0..output.len() {
                let slope = slope(&output, index, |output| loss(note, output)) / states.len() as f64;
                gradient.0[3][index] += slope;
                for unit in (0..hidden.len()).filter(|&unit| hidden[unit] > 0.0) {
                    gradient.0[2][index * hidden.len() + unit] += slope * hidden[unit];
                    let back = slope * self.0[2][index * hidden.len() + unit];
                    gradient.0[1][unit] += back;
                    (0..state.len()).for_each(|input| gradient.0[0][unit * state.len() + input] += back * state[input]);
                }
            }
        }
        gradient
    }
}

fn slope(point: &[f64], index: usize, function: impl Fn(&[f64]) -> f64) -> f64 {
    const STEP: f64 = 1e-7;
    let at = |offset: f64| {
        let mut moved = point.to_vec();
        moved[index] += offset;
        function(&moved)
    };
    (at(STEP) - at(-STEP)) / (2.0 * STEP)
}

struct Learner {
    weights: Mlp,
    first: Mlp,
    second: Mlp,
    rate: f64,
    steps: i32,
}

impl Learner {
    fn new(parameters: &Parameters, role: Role, seed: u64) -> Self {
        let weights = Mlp::initial(parameters, role, seed);
        Self {
            first: weights.zeros(),
            second: weights.zeros(),
            weights,
            rate: role.learning_rate(parameters),
            steps: 0,
        }
    }

    fn adam(&mut self, parameters: &Parameters, gradient: &Mlp, boost: f64) {
        let Parameters { adam_beta1: beta1, adam_beta2: beta2, adam_epsilon: epsilon, .. } = *parameters;
        self.steps += 1;
        let corrections = (1.0 - beta1.powi(self.steps), 1.0 - beta2.powi(self.steps));
        for (array, slopes) in gradient.0.iter().enumerate() {
            for (index, slope) in slopes.iter().enumerate() {
                let (first, second) = (&mut self.first.0[array][index], &mut self.second.0[array][index]);
                *first = beta1 * *first + (1.0 - beta1) * slope;
                *second = beta2 * *second + (1.0 - beta2) * slope * slope;
                self.weights.0[array][index] -=
                    boost * self.rate * *first / corrections.0 / ((*second / corrections.1).sqrt() + epsilon);
            }
        }
    }
}

/// `gradient` is given a network, the states, and the loss of one note's output.
type Differentiate = fn(&Mlp, &Matrix, &dyn Fn(usize, &[f64]) -> f64) -> Mlp;

struct Outcome {
    rewards: Vec<f64>,
    /// Per note, in each episode of both phases.
    errors: Vec<f64>,
    networks: Vec<Mlp>,
}

fn first_tutor(p: &Parameters) -> Matrix {
    let seed = p.tutor_seed.unwrap_or_default() as u64;
    let random = draw(p.notes, p.dims, |lanes| Stream::new(Level::new(), seed, "tutor").uniform(1.0, lanes));
    let (notes, dims) = (p.notes as f64, p.dims as f64);
    let at = |note: usize, dimension: usize| match p.tutor.unwrap() {
        Tutor::Ramp => -1.0 + 2.0 / (notes - 1.0) * note as f64,
        Tutor::DimensionRamp => -1.0 + 2.0 / (dims - 1.0) * dimension as f64,
        Tutor::Sine => (std::f64::consts::TAU * (note * p.dims + dimension * p.notes) as f64 / (notes * dims)).sin(),
        Tutor::Random => random[note][dimension],
    };
    let amplitude = f64::from(p.tutor_amplitude.unwrap());
    (0..p.notes).map(|note| (0..p.dims).map(|dimension| amplitude * at(note, dimension)).collect()).collect()
}

/// One channel's reward at each step, of the song and of the silence after it in which late rewards come.
fn rewards_in_time(p: &Parameters, errors: &[f64], bonus: f64, draws: &Matrix) -> Vec<f64> {
    let (length, mut earned) = (p.notes / p.segments, vec![0.0; p.notes]);
    (0..p.notes).for_each(|note| earned[note / length * length + length - 1] -= errors[note]);
    earned[p.notes - 1] += bonus;
    let is_given = |note: usize| (draws[note][0] + 1.0) / 2.0 < p.reward_probability.into();
    let given = (0..p.notes).map(|note| if is_given(note) { earned[note] } else { 0.0 });
    std::iter::repeat_n(0.0, p.reward_delay).chain(given).collect()
}

/// One channel's, each by its definition as a sum over later steps.
fn advantages(p: &Parameters, rewards: &[f64], values: &[f64]) -> Vec<f64> {
    let gamma = f64::from(p.gamma);
    let from = |step: usize| rewards[step..].iter().zip(0..).map(|(reward, k)| gamma.powi(k) * reward).sum::<f64>();
    let delta = |note: usize| {
        rewards[note] + gamma * values.get(note + 1).copied().unwrap_or_else(|| from(note + 1)) - values[note]
    };
    let decay = gamma * f64::from(p.gae_lambda.unwrap_or_default());
    let advantage = |note: usize| match p.advantage {
        Some(Advantage::Td) => delta(note),
        Some(Advantage::Gae) => (note..p.notes).zip(0..).map(|(later, k)| decay.powi(k) * delta(later)).sum(),
        Some(Advantage::MonteCarlo) | None => from(note) - values[note],
    };
    (0..p.notes).map(advantage).collect()
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn standardised(values: &[f64]) -> Vec<f64> {
    let centred: Vec<_> = values.iter().map(|value| value - mean(values)).collect();
    let deviation = (dot(&centred, &centred) / (values.len() - 1) as f64).sqrt();
    centred.iter().map(|value| value / (deviation + 1e-8)).collect()
}

fn add(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a + b).collect()
}

/// What a learner has of an episode. The rewards are by channel, and the rest by note.
struct Experience {
    states: Matrix,
    means: Matrix,
    actions: Matrix,
    sigma: f64,
    rewards: Matrix,
}

struct Agent {
    actor: Learner,
    critic: Option<Learner>,
    /// By channel, then by note.
    baseline: Matrix,
}

impl Agent {
    fn learn(&mut self, p: &Parameters, experience: &Experience, differentiate: Differentiate) {
        let Experience { states, means, actions, sigma, rewards } = experience;
        let (channels, mut values) = (rewards.len(), self.baseline.clone());
        for epoch in 0..if p.model == Model::Ppo { p.epochs.unwrap() } else { 1 } {
            if let Some(critic) = self.critic.as_ref().filter(|_| epoch == 0 || p.targets == Some(Targets::Recomputed))
            {
                let of = |channel: usize| states.iter().map(|state| critic.weights.output(state)[channel]).collect();
                values = (0..channels).map(of).collect();
            }
            let errors: Matrix = rewards.iter().zip(&values).map(|(it, values)| advantages(p, it, values)).collect();
            let targets: Matrix = errors.iter().zip(&values).map(|(errors, values)| add(errors, values)).collect();
            let weights: Matrix =
                errors.iter().map(|it| if p.normalise_advantages { standardised(it) } else { it.clone() }).collect();
            let log_probability = |note: usize, channel: usize, mean: &[f64]| {
                let own = if channels == 1 { 0..p.dims } else { channel..channel + 1 };
                -squared_distance(&actions[note][own.clone()], &mean[own]) / (2.0 * sigma * sigma)
            };
            let objective = |note: usize, channel: usize, output: &[f64]| {
                let (now, weight) =
                    (log_probability(note, channel, &clamp(output, p.mean_limit)), weights[channel][note]);
                let (ratio, Some(clip)) = ((now - log_probability(note, channel, &means[note])).exp(), p.clip) else {
                    return now * weight;
                };
                f64::min(ratio * weight, ratio.clamp(1.0 - f64::from(clip), 1.0 + f64::from(clip)) * weight)
            };
            let loss = |note: usize, output: &[f64]| -(0..channels).map(|it| objective(note, it, output)).sum::<f64>();
            let surprise = mean(&errors.concat().iter().map(|error| error.abs()).collect::<Vec<_>>());
            self.actor.adam(p, &differentiate(&self.actor.weights, states, &loss), 1.0 + p.rpe_gain * surprise);
            if let Some(critic) = &mut self.critic {
                let loss = |note: usize, values: &[f64]| {
                    values.iter().zip(&targets).map(|(value, it)| (value - it[note]).powi(2)).sum::<f64>()
                        / channels as f64
                };
                critic.adam(p, &differentiate(&critic.weights, states, &loss), 1.0);
            } else {
                let rate = f64::from(p.baseline_rate.unwrap());
                let pairs = self.baseline.iter_mut().flatten().zip(targets.concat());
                pairs.for_each(|(mean, target)| *mean = (1.0 - rate) * *mean + rate * target);
            }
        }
    }
}

fn reference(p: &Parameters, seed: u64, differentiate: Differentiate) -> Outcome {
    let [mut drift, mut noise, mut exploration, mut payment] =
        ["drift", "state", "exploration", "payment"].map(|it| Stream::new(Level::new(), seed, it));
    let mut agent = Agent {
        actor: Learner::new(p, Role::Actor, seed),
        critic: (p.model != Model::Reinforce).then(|| Learner::new(p, Role::Critic, seed)),
        baseline: vec![vec![0.0; p.notes]; p.dims],
    };
    let (mut tutor, mut sigma) = (first_tutor(p), p.sigma);
    let (mut curve, mut mean_errors) = (Vec::new(), Vec::new());
    for episode in 0..p.episodes + p.evaluation_episodes {
        let training = episode < p.episodes;
        if training && episode > 0 && episode % p.drift_interval == 0 {
            let moves = draw(p.notes, p.dims, |lanes| drift.uniform(p.drift, lanes));
            tutor = tutor.iter().zip(moves).map(|(note, by)| clamp(&add(note, &by), p.note_limit)).collect();
        }
        let mut states = draw(p.notes, p.noise_inputs, |lanes| noise.normal(p.state_noise, lanes));
        for (note, state) in states.iter_mut().enumerate() {
            state.splice(..0, (0..p.notes).map(|position| f64::from(position == note)));
        }
        let means: Matrix = states.iter().map(|it| clamp(&agent.actor.weights.output(it), p.mean_limit)).collect();
        let offsets =
            draw(p.notes, p.dims, |lanes| exploration.normal(if training { sigma as f32 } else { 0.0 }, lanes));
        let samples: Matrix = means.iter().zip(offsets).map(|(mean, offset)| add(mean, &offset)).collect();
        let sung: Matrix = samples.iter().map(|sample| clamp(sample, p.note_limit)).collect();
        let errors: Vec<_> = sung.iter().zip(&tutor).map(|(it, note)| squared_distance(it, note).sqrt()).collect();
        mean_errors.push(mean(&errors));
        if !training {
            continue;
        }

        let bonus = f64::from(p.bonus) * f64::from(mean(&errors) < p.bonus_threshold.into());
        curve.push(bonus - errors.iter().sum::<f64>());
        let misses = |it: usize| sung.iter().zip(&tutor).map(|(sung, note)| (sung[it] - note[it]).abs()).collect();
        let channels = if p.reward_per == RewardPer::Note { vec![errors] } else { (0..p.dims).map(misses).collect() };
        let draws = draw(p.notes, 1, |lanes| payment.uniform(1.0, lanes));
        let rewards = channels.iter().map(|errors| rewards_in_time(p, errors, bonus, &draws)).collect();
        let actions = if p.log_probability == LogProbability::Clipped { sung } else { samples };
        agent.learn(p, &Experience { states, means, actions, sigma, rewards }, differentiate);
        sigma *= p.final_sigma_ratio.powf(1.0 / (p.episodes - 1) as f64);
    }
    let networks = [agent.actor].into_iter().chain(agent.critic).map(|it| it.weights).collect();
    Outcome { rewards: curve, errors: mean_errors, networks }
}

/// The weights must agree to `tolerance` times the furthest that any of their array moved.
fn compare(settings: &str, differentiate: Differentiate, tolerance: f64) {
    let (parameters, seed) = (Parameters::from_values(&condition(settings)), 11);
    let (mut report, expected) = (run(settings, seed), reference(&parameters, seed, differentiate));
    let close = |what: &str, found: f64, expected: f64, limit: f64| {
        assert!((found - expected).abs() <= limit, "{settings}: {what} is {found}, not {expected} ± {limit}");
    };
    assert_eq!(report.curve.steps, (1..=parameters.episodes as i64).collect::<Vec<_>>());
    for (found, &expected) in rewards(&report).into_iter().zip(&expected.rewards) {
        close("a reward", found, expected, 1e-4);
    }
    let window = parameters.episodes.saturating_sub(parameters.final_window)..parameters.episodes;
    for (name, values) in [
        ("final_reward", &expected.rewards[window.clone()]),
        ("note_error", &expected.errors[window]),
        ("note_error_deterministic", &expected.errors[parameters.episodes..]),
    ] {
        close(name, metric(&report, name).unwrap(), values.iter().sum::<f64>() / values.len() as f64, 1e-4);
    }
    let file = Tensors::from_file(&bytes(&mut report.artifacts[0].1)).unwrap();
    for (role, network) in [Role::Actor, Role::Critic].into_iter().zip(expected.networks) {
        let arrays = network.0.into_iter().zip(Mlp::initial(&parameters, role, seed).0);
        for (name, (expected, initial)) in ["0.weight", "0.bias", "2.weight", "2.bias"].into_iter().zip(arrays) {
            let name = format!("{}.{name}", role.name());
            let moved = expected.iter().zip(initial).map(|(now, then)| (now - then).abs()).fold(0.0, f64::max);
            let found = file.get::<f32>(&name).unwrap();
            assert!(moved > 0.0 && found.len() == expected.len(), "{settings}: {name}");
            found
                .into_iter()
                .zip(expected)
                .for_each(|(found, expected)| close(&name, found.into(), expected, tolerance * moved));
        }
    }
}

#[test]
fn whole_runs_match() {
    for settings in [
        "episodes=40 evaluation_episodes=3",
        "T=6 K=2 episodes=70 hidden=21 dims=3 noise_inputs=2 drift_interval=10 drift=0.3 final_window=7 gamma=0.5",
        "T=19 K=1 episodes=10 hidden=40 dims=37 noise_inputs=13 evaluation_episodes=2 sigma=0.5 tutor_amplitude=0.5",
        "T=4 K=4 episodes=30 hidden=9 mean_limit=0.2 note_limit=0.3 tutor_amplitude=0.2 clip=0.02 bonus_threshold=0.9",
        "T=3 K=3 episodes=30 hidden=17 noise_inputs=0 epochs=3 adam_beta1=0.2 adam_beta2=0.7 adam_epsilon=0.01",
    ] {
        compare(settings, |network, states, loss| network.gradient(states, loss), 1e-3);
    }
}

#[test]
fn each_option_matches_alone_and_with_the_others() {
    // Notes are often clipped, the bonus is sometimes earned, and the last group of notes is part-filled.
    let base = "T=10 K=5 episodes=25 hidden=21 dims=3 noise_inputs=2 evaluation_episodes=2 gamma=0.8 clip=0.05 \
                note_limit=0.4 tutor_amplitude=0.3 bonus_threshold=0.5 adam_epsilon=0.001 critic_learning_rate=0.02";
    let (plain, all) = (rewards(&run(base, 11)), OPTIONS.join(" "));
    for option in OPTIONS {
        compare(&format!("{base} {option}"), |network, states, loss| network.gradient(states, loss), 1e-3);
        let gaps = rewards(&run(&format!("{base} {option}"), 11)).into_iter().zip(&plain).map(|(a, b)| (a - b).abs());
        assert!(gaps.fold(0.0, f64::max) > 1e-3, "{option} changes too little for the comparison to show it");
    }
    for model in Model::NAMES {
        compare(&format!("{base} {all} model={model}"), |network, states, loss| network.gradient(states, loss), 1e-3);
    }
}

/// With no momentum and ε = 1, a step is rate·g/(|g| + 1), so the weights show each gradient's size, not only its sign.
/// The second epoch has ratios other than 1, some of them clipped.
#[test]
fn gradients_match_finite_differences() {
    let by_differences: Differentiate = |network, states, loss| {
        let mut gradient = network.zeros();
        for (array, slopes) in gradient.0.iter_mut().enumerate() {
            for (index, slot) in slopes.iter_mut().enumerate() {
                *slot = slope(&network.0[array], index, |values| {
                    let mut moved = network.clone();
                    moved.0[array] = values.to_vec();
                    let losses = states.iter().enumerate().map(|(note, state)| loss(note, &moved.output(state)));
                    losses.sum::<f64>() / states.len() as f64
                });
            }
        }
        gradient
    };
    let step = "episodes=1 epochs=2 adam_beta1=0 adam_epsilon=1 actor_learning_rate=0.02 critic_learning_rate=0.02";
    for shape in [
        "hidden=20",
        "T=11 K=1 hidden=7 dims=5 noise_inputs=3 mean_limit=0.3",
        "T=5 K=5 hidden=7 dims=3 reward_per=dimension targets=recomputed clip=0.01",
        "hidden=7 model=a2c",
    ] {
        compare(&format!("{step} {shape}"), by_differences, 1e-4);
    }
}
