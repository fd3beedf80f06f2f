use std::collections::BTreeMap;

use syrinx_experiments::alien::dqn::{Goal, QNetworks};
use syrinx_experiments::alien::game::{Action, Deck, FACINGS, View};
use syrinx_experiments::alien::supervised::Classifiers;
use syrinx_experiments::alien::{Alien, Dice};
use syrinx_experiments::torch::condition;
use tch::{Device, Kind, Reduction, Tensor};

use super::*;
use crate::arrays::{download, upload};
use crate::cohort::testing::{BENCH, Impatient, finished, largest_gap, weights};

/// The reference's `Net`, call for call, on the plain batch, with autograd and in double precision.
struct Reference {
    state: BTreeMap<String, Tensor>,
    spectra: Tensor,
    stride: i64,
}

impl Reference {
    fn new(parameters: &Parameters, stimuli: &Stimuli, network: &Network, member: usize) -> Self {
        let (mut saved, [spectrum, first, second]) = (Tensors::default(), parameters.grids());
        network.export(member, &mut saved);
        let (kernel, hidden, mut shapes) = (parameters.kernel, parameters.hidden, Vec::new());
        for (place, from, to) in [(0, 1, first.channels), (3, first.channels, second.channels)] {
            shapes.extend([
                (format!("ear.{place}.weight"), vec![to, from, kernel, kernel]),
                (format!("ear.{place}.bias"), vec![to]),
            ]);
            shapes.extend(
                ["weight", "bias", "running_mean", "running_var"]
                    .map(|it| (format!("ear.{}.{it}", place + 1), vec![to])),
            );
        }
        for (place, from, to) in
            [(0, second.positions() * second.channels + network.facings, hidden), (2, hidden, network.outputs)]
        {
            shapes.extend([(format!("head.{place}.weight"), vec![to, from]), (format!("head.{place}.bias"), vec![to])]);
        }
        let double = |values: &[f32], shape: &[usize]| upload(values, shape, Device::Cpu).to_kind(Kind::Double);
        let load = |(name, shape): (String, Vec<usize>)| {
            let tensor = double(&saved.get(&name).unwrap(), &shape).set_requires_grad(!name.contains("running"));
            (name, tensor)
        };
        let spectra = double(&stimuli.spectra, &[TOKENS, 1, spectrum.rows, spectrum.columns]);
        Self { state: shapes.into_iter().map(load).collect(), spectra, stride: parameters.stride as i64 }
    }

    fn forward(&self, views: &[View], with_facing: bool, training: bool) -> Tensor {
        let column =
            |of: fn(&View) -> usize| Tensor::from_slice(&views.iter().map(|it| of(it) as i64).collect::<Vec<_>>());
        let mut values = self.spectra.index_select(0, &column(|view| view.token));
        for place in [0, 3] {
            let [weight, bias] = ["weight", "bias"].map(|it| &self.state[&format!("ear.{place}.{it}")]);
            let [scale, shift, mean, variance] = ["weight", "bias", "running_mean", "running_var"]
                .map(|it| self.state.get(&format!("ear.{}.{it}", place + 1)));
            values = values.conv2d(weight, Some(bias), self.stride, 0, 1, 1);
            values = values.batch_norm(scale, shift, mean, variance, training, 0.1, 1e-5, false).relu();
        }
        values = values.flatten(1, -1);
        if with_facing {
            values = Tensor::cat(&[values, column(|view| view.facing).one_hot(8).to_kind(Kind::Double)], 1);
        }
        [0, 2].iter().fold(values, |values, place| {
            let [weight, bias] = ["weight", "bias"].map(|it| &self.state[&format!("head.{place}.{it}")]);
            values.linear(weight, Some(bias)).softplus()
        })
    }

    fn step(&mut self, output: &Tensor, goal: &Tensor) -> f64 {
        let loss = output.smooth_l1_loss(&goal.to_kind(Kind::Double), Reduction::Mean, 1.0);
        loss.backward();
        for tensor in self.state.values_mut().filter(|tensor| tensor.requires_grad()) {
            tch::no_grad(|| *tensor -= tensor.grad() * 0.05);
        }
        loss.double_value(&[])
    }

    fn values(&self, name: &str) -> Vec<f32> {
        download(&self.state[name].to_kind(Kind::Float))
    }
}

#[test]
fn an_update_equals_the_references() {
    let odd: &[(&str, Value)] = &[
        ("kernel", 3.into()),
        ("stride", 3.into()),
        ("channels_1", 5.into()),
        ("hidden", 7.into()),
        ("batch_size", 9.into()),
        ("trained_tokens", "1,2".into()),
        ("condition", "control".into()),
    ];
    for (model, changes) in [("dqn", &[][..]), ("supervised", &[]), ("dqn", odd), ("supervised", odd)] {
        let parameters = Parameters::from_values(&condition(&Alien, &[changes, &[("model", model.into())]].concat()));
        let (stimuli, deck) = (Stimuli::reconstructed(&parameters), Shuffled::training(&parameters));
        let mut networks = Network::new(&parameters, &stimuli, &deck.tokens, &[1, 2, 3], Device::Cpu);
        let (mut dice, is_dqn) = (Dice::new(0, "test"), model == "dqn");
        // Later rounds start from running statistics and scales that have moved.
        for _ in 0..3 {
            let [idle, before, mut after] =
                [0, 2, 2].map(|member| Reference::new(&parameters, &stimuli, &networks, member));
            // Uneven counts, and some tokens absent.
            let dealt = deck.deal(&mut dice);
            let mut batch = || (0..parameters.batch_size).map(|_| dealt[dice.below(7)]).collect::<Vec<_>>();
            let (mates, sounds) = (batch(), batch());
            let views: Vec<_> = sounds.iter().map(|it| View { token: it.token, facing: dice.below(FACINGS) }).collect();
            let outputs = after.forward(&views, is_dqn, true);
            let (loss, expected) = if is_dqn {
                // Misses on both sides of Smooth L1's knee.
                let goal =
                    |&view| Goal { view, action: Action::ALL[dice.below(3)], value: 3.0 * dice.fraction() as f32 };
                let goals: Vec<_> = views.iter().map(goal).collect();
                let actions = Tensor::from_slice(&goals.iter().map(|it| it.action as i64).collect::<Vec<_>>());
                let values = Tensor::from_slice(&goals.iter().map(|it| it.value).collect::<Vec<_>>());
                let mut with_targets = WithTargets::new(networks);
                let target = with_targets.target_values(2, &views);
                let expected = download(&before.forward(&views, true, false).to_kind(Kind::Float));
                assert!(largest_gap(target.as_flattened(), &expected) < 1e-5);
                assert!(largest_gap(&with_targets.values(&views[..3])[2], &expected[6..9]) < 1e-5);
                let loss = with_targets.learn(&[Vec::new(), vec![goals[0]; goals.len()], goals])[2];
                networks = with_targets.online;
                (loss, after.step(&outputs.gather(1, &actions.unsqueeze(1), false).squeeze(), &values))
            } else {
                let categories = Tensor::from_slice(&sounds.iter().map(|it| it.category as i64).collect::<Vec<_>>());
                let loss = Classifiers::learn(&mut networks, &[&[], &mates, &sounds])[2].loss;
                (loss, after.step(&outputs, &categories.one_hot(4)))
            };
            assert!((f64::from(loss) - expected).abs() < 1e-5, "{model}: a loss of {loss}, not {expected}");
            let [still, ours] = [0, 2].map(|member| Reference::new(&parameters, &stimuli, &networks, member));
            for name in after.state.keys() {
                let (gap, change) =
                    [&ours, &before].map(|it| largest_gap(&it.values(name), &after.values(name))).into();
                assert!(gap <= 1e-3 * change + 2e-7, "{model}, {name}: off by {gap} in a change of {change}");
                assert_eq!(still.values(name), idle.values(name), "{model}, {name}: a member without a batch moved");
            }
        }
    }
}

fn brief(model: &str, epsilon_floor: f64) -> Vec<Value> {
    condition(
        &Alien,
        &[
            ("model", model.into()),
            ("episodes", 4.into()),
            ("repeats", 1.into()),
            ("batch_size", 6.into()),
            ("memory", 50.into()),
            ("target_interval", 2.into()),
            ("epsilon_decay", 2.0.into()),
            ("epsilon_start", 1.0.into()),
            ("epsilon_floor", epsilon_floor.into()),
            ("learning_rate", 0.01.into()),
            ("test_episodes", 2.into()),
            ("channels_2", 4.into()),
        ],
    )
}

#[test]
fn a_run_that_is_stopped_again_and_again_ends_in_the_same_bits() {
    for (model, patience) in [("dqn", 67), ("supervised", 1)] {
        let condition = brief(model, 0.05);
        let mut straight = finished(train(&BENCH, &condition, &[5], &mut Impatient::default())).unwrap().remove(0);
        let (mut host, mut attempts) = (Impatient { patience, ..Impatient::default() }, 1..20);
        let resumed = attempts.find_map(|_| finished(train(&BENCH, &condition, &[5], &mut host)));
        let mut resumed = resumed.unwrap().remove(0);
        assert!(attempts.start > 4, "{model} was hardly stopped");
        assert_eq!((&resumed.metrics, &resumed.curve), (&straight.metrics, &straight.curve), "{model}");
        assert!(weights(&mut resumed) == weights(&mut straight), "{model}");
    }
}

#[test]
fn members_of_a_cohort_end_as_they_would_alone() {
    for model in ["dqn", "supervised"] {
        // In greedy play, rounding could decide between two actions and so send the games different ways.
        let run =
            |seeds: &[u64]| finished(train(&BENCH, &brief(model, 1.0), seeds, &mut Impatient::default())).unwrap();
        for (seed, together) in (0..).zip(run(&[0, 1, 2])) {
            let alone = run(&[seed]).remove(0);
            let losses = |report: &Report| report.curve.columns[0].1.iter().map(|it| it.unwrap()).collect::<Vec<_>>();
            let [a, b] = [&alone, &together].map(losses);
            assert!(largest_gap(&a, &b) < 1e-5, "{model}, seed {seed}: {a:?} and {b:?}");
            assert_eq!(alone.metrics.last(), together.metrics.last(), "{model}, seed {seed}");
        }
    }
}
