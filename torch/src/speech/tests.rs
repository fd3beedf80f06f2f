use std::io::Write;
use std::path::PathBuf;
use std::sync::LazyLock;

use syrinx_experiments::alien::Dice;
use syrinx_experiments::speech::{Loss, Native, Speech, listener_of};
use syrinx_experiments::tensors::Tensors;
use syrinx_experiments::torch::condition;
use syrinx_experiments::{Blob, Inputs, Report, Signal, new_blob};
use tch::{Device, Tensor};

use super::descent::{Descent, export_fisher, phone_loss};
use super::listener::Listener;
use super::*;
use crate::arrays::download;
use crate::cohort::testing::{BENCH, Impatient, finished, largest_gap, weights};

static FEATURES: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = syrinx_experiments::private_folder("syrinx-test-").unwrap();
    syrinx_corpus::synthesise(folder.path(), 1.5).unwrap();
    syrinx_corpus::prepare(folder.path(), &syrinx_corpus::digest(folder.path()).unwrap()).unwrap()
});

#[derive(Default)]
struct Worker {
    host: Impatient,
    listeners: Vec<(Vec<Value>, Vec<u8>)>,
}

impl Inputs for Worker {
    fn input(&mut self, _value: &str) -> io::Result<PathBuf> {
        Ok(FEATURES.clone())
    }
}

impl Host for Worker {
    fn poll(&mut self) -> Signal {
        self.host.poll()
    }

    fn restore(&mut self, seed: u64) -> io::Result<Option<Blob>> {
        self.host.restore(seed)
    }

    fn save(&mut self, seed: u64, state: Blob) {
        self.host.save(seed, state)
    }

    fn artifact(&mut self, condition: &[Value], _seed: u64, _name: &str) -> io::Result<Blob> {
        let mut blob = new_blob();
        blob.write_all(&self.listeners.iter().find(|it| it.0 == condition).unwrap().1)?;
        Ok(blob)
    }
}

impl Worker {
    fn finish(&mut self, condition: &[Value]) -> Report {
        let mut attempt = || finished(tch::no_grad(|| train(&BENCH, condition, &[3], self)));
        std::iter::repeat_with(&mut attempt).flatten().next().unwrap().remove(0)
    }

    fn with_listeners(condition: &[Value]) -> Self {
        let mut worker = Self::default();
        for listener in [Native::Japanese, Native::English].map(|native| listener_of(condition, native)) {
            let stored = weights(&mut worker.finish(&listener));
            worker.listeners.push((listener, stored));
        }
        worker
    }
}

fn small(changes: &[(&str, Value)]) -> Vec<Value> {
    tch::set_num_threads(1);
    let settings = [
        ("corpus", "test".into()),
        ("normalise", "speaker".into()),
        ("channels", 4.into()),
        ("epochs", 6.into()),
        ("loss_function", "cross-entropy".into()),
        ("native_rate", 0.05.into()),
        ("fisher_tokens", 50.into()),
        ("episodes", 3.into()),
        ("tokens_each", 2.into()),
        ("target_interval", 2.into()),
        ("epsilon_start", 0.5.into()),
    ];
    condition(&Speech, &[&settings, changes].concat())
}

fn recordings() -> Recordings {
    Recordings::open(&Parameters::from_values(&small(&[])), &mut Worker::default()).unwrap()
}

fn fresh<'a>(recordings: &'a Recordings, extra_nodes: usize, purpose: &'static str) -> Listener<'a> {
    let listener = Listener::new(recordings, 4, recordings.phones() + extra_nodes, Device::Cpu);
    tch::no_grad(|| listener.initialise(&mut Dice::new(0, purpose)));
    listener
}

fn all(tensors: impl IntoIterator<Item = Tensor>) -> Vec<f32> {
    tensors.into_iter().flat_map(|tensor| download(&tensor)).collect()
}

#[test]
fn convolving_a_repeated_token_once_gives_the_plain_batch_s_update() {
    let recordings = recordings();
    let tokens = [5, 9, 5, 5, 40, 9, 5, 77];
    let [ours, plain] = [true, false].map(|saves| {
        let listener = fresh(&recordings, 0, "weights");
        let logits = || match saves {
            true => listener.training_logits(&tokens),
            false => listener.train(&tokens, |x, norm| x.apply_t(norm, true)),
        };
        let mut descent = Descent::new(&listener, 1.0);
        tch::no_grad(|| descent.step(|| phone_loss(&logits(), &[0, 1, 2, 3, 4, 5, 6, 7], Loss::CrossEntropy)));
        all(listener.named().into_values())
    });
    assert!(largest_gap(&ours, &all(fresh(&recordings, 0, "weights").named().into_values())) > 0.1);
    assert!(largest_gap(&ours, &plain) < 1e-4, "{}", largest_gap(&ours, &plain));
}

#[test]
fn an_update_follows_the_gradient_of_the_loss_with_its_penalty() {
    let (recordings, rate, lambda) = (recordings(), 0.1, 300.0);
    let (native, learner, mut stored) =
        (fresh(&recordings, 0, "old"), fresh(&recordings, 2, "new"), Tensors::default());
    tch::no_grad(|| export_fisher(&native, &recordings.native()[..20], &mut stored));
    let (tokens, nodes) = ([1, 2, 3, 4], [0, 1, 0, 1].map(|it| recordings.phones() + it));
    let loss = || phone_loss(&learner.training_logits(&tokens), &nodes, Loss::SmoothL1);

    let (anchors, (names, weights)) = (native.named(), learner.learning());
    let penalty = |(name, weight): (&String, &Tensor)| {
        let (anchor, fisher) =
            (anchors[name].detach(), Tensor::from_slice(&stored.get::<f32>(&format!("fisher.{name}")).unwrap()));
        ((weight.narrow(0, 0, anchor.size()[0]) - &anchor).square() * fisher.view_as(&anchor)).sum(None) * lambda
    };
    let after = |objective: Tensor| {
        let gradients = Tensor::run_backward(&[objective], &weights, false, false);
        all(weights.iter().zip(gradients).map(|(weight, gradient)| weight - gradient * rate))
    };
    let (expected, without) = (after(loss() + names.iter().zip(&weights).map(penalty).sum::<Tensor>()), after(loss()));

    tch::no_grad(|| {
        let mut descent = Descent::new(&learner, rate);
        descent.consolidate(&learner, &native, &stored, lambda).unwrap();
        descent.step(loss);
    });
    let ours = all(learner.learning().1);
    assert!(largest_gap(&ours, &expected) < 1e-6 && largest_gap(&ours, &without) > 1e-3);
}

#[test]
fn the_fisher_information_is_the_mean_square_of_each_token_s_own_slope() {
    let recordings = recordings();
    let (listener, tokens, mut stored) =
        (fresh(&recordings, 0, "weights"), &recordings.native()[..12], Tensors::default());
    tch::no_grad(|| export_fisher(&listener, tokens, &mut stored));
    // At a node's bias the slope can be written out: the clipped miss, times softplus's slope, over the nodes.
    let (logits, nodes) = (download(&listener.logits(&listener.input(tokens))), recordings.phones());
    let slope = |row: usize, node: usize| {
        let logit = logits[row * nodes + node];
        let miss = logit.exp().ln_1p() - f32::from(recordings.phone(tokens[row]) == node);
        miss.clamp(-1.0, 1.0) / (1.0 + (-logit).exp()) / nodes as f32
    };
    let expected: Vec<_> =
        (0..nodes).map(|node| (0..12).map(|row| slope(row, node).powi(2)).sum::<f32>() / 12.0).collect();
    assert!(largest_gap(&stored.get("fisher.10.bias").unwrap(), &expected) < 1e-4 * f64::from(expected[0]));
}

#[test]
fn a_run_that_is_stopped_again_and_again_ends_the_same() {
    let mut worker = Worker::with_listeners(&small(&[]));
    for (model, tokens, patience) in
        [("none", "all", 23), ("supervised", "four", 1), ("dqn", "all", 37), ("dqn", "four", 37)]
    {
        let condition = small(&[("model", model.into()), ("tokens", tokens.into())]);
        let [mut calm, mut stopped] = [0, patience].map(|patience| {
            worker.host = Impatient { patience, ..Impatient::default() };
            worker.finish(&condition)
        });
        assert!(worker.host.polls > patience);
        assert!(calm.metrics == stopped.metrics && calm.curve == stopped.curve, "{model} {tokens}");
        assert!(weights(&mut calm) == weights(&mut stopped), "{model} {tokens}");
    }
}

#[test]
fn frozen_layers_keep_their_weights_and_statistics_and_the_others_learn() {
    let condition = small(&[("model", "supervised".into()), ("frozen_layers", 2.into())]);
    let mut worker = Worker::with_listeners(&condition);
    let [before, after] = [worker.listeners[0].1.clone(), weights(&mut worker.finish(&condition))]
        .map(|it| Tensors::from_file(&it).unwrap());
    let is_kept = |name| before.get::<f32>(name).unwrap() == after.get::<f32>(name).unwrap();
    assert!(["0.weight", "1.running_mean", "3.bias", "4.weight", "4.running_var"].into_iter().all(is_kept));
    assert!(!["6.weight", "7.running_mean"].into_iter().any(is_kept));
}
