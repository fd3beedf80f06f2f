//! From the text of a sweep file to its conditions, their ids, and its errors.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use syrinx_sweep::format::Table;
use syrinx_sweep::fuzz::{Random, seeds};
use syrinx_sweep::program::Program;
use syrinx_sweep::{Declaration, Demand, Identity, Parameter, Plan, Point, Problem, SweepFile, Value, rows, schema};

fn declaration(parameters: Vec<Parameter>) -> Declaration {
    let (name, about, step) = ("toy".to_owned(), String::new(), "step".to_owned());
    Declaration {
        name,
        version: 1,
        about,
        runs_program: parameters.is_empty(),
        parameters,
        metrics: vec![],
        step,
        curves: vec![],
    }
}

fn toy() -> Declaration {
    declaration(vec![
        Parameter::choice("model", "dqn", &["dqn", "supervised"]),
        Parameter::integer("n", 1, 1..=10_000_000),
        Parameter::float("rate", 0.5, 0.0..),
        Parameter::choice("shots", "many", &["one", "many"]).only_when("model", &["dqn"]),
    ])
}

fn plan_for(mut declaration: Declaration, text: &str) -> Result<Plan, Problem> {
    let file = SweepFile::parse(text, Path::new("sweep.toml"))?;
    Program::declare(&file, &mut declaration)?;
    Plan::check_written(&file, &declaration)?;
    let seconds = |values: &[Value]| values.get(1).and_then(Value::as_float).unwrap_or(1.0);
    Plan::new(&file, declaration, &|values| Ok(Demand::new("toy", seconds(values))))
}

fn plan(body: &str) -> Plan {
    plan_for(toy(), &format!("experiment = 'toy'\n{body}")).unwrap()
}

fn program(body: &str) -> Plan {
    plan_for(declaration(vec![]), &format!("experiment = 'toy'\ncommand = ['true']\n{body}")).unwrap()
}

/// Each condition's varied parameters, in the file's order.
fn conditions(plan: &Plan) -> Vec<String> {
    let label = |place: usize| plan.label(place as u32 * plan.seeds_each()).replace(" seed=0", "");
    plan.in_file_order().into_iter().map(label).collect()
}

fn ids(plan: &Plan) -> BTreeSet<String> {
    (0..plan.runs()).map(|run| plan.point(run).id().to_string()).collect()
}

#[test]
fn an_id_never_changes() {
    assert_eq!(plan("seeds = [7]").point(0).id().to_string(), "3421b6e37e85ea7180256060aab98cd6");
}

#[test]
fn spelling_and_order_do_not_enter_an_id() {
    let expected = ids(&plan("[grid]\nrate = [1e-4, 1.0]\nn = [2, 3]"));
    assert_eq!(expected.len(), 4);
    assert_eq!(ids(&plan("[grid]\nn = [3.0, 2]\nrate = [1, 0.0001]")), expected);
    assert_eq!(ids(&plan("params.model = 'dqn'\n[grid]\nn = { from = 2, to = 3 }\nrate = [1.0e-4, 1e0]")), expected);
    assert!(ids(&plan("seeds = 2\n[grid]\nrate = [1e-4, 1.0, 7]\nn = [2, 3]")).is_superset(&expected));
    assert_eq!(ids(&plan("params.rate = -0.0")), ids(&plan("params.rate = 0")));
    assert!(ids(&program("grid.x = [1, 0.5]")).is_superset(&ids(&program("grid.x = [1]"))));
    assert_ne!(ids(&program("params.x = '1'")), ids(&program("params.x = 1")));
    assert_eq!(ids(&program("params.a.b = 1\nparams.c = 2")), ids(&program("[params]\nc = 2\n'a.b' = 1")));
}

#[test]
fn a_parameter_added_later_leaves_old_ids_and_rows_whole() {
    let (old, mut new) = (toy(), toy());
    new.parameters.push(Parameter::float("decay", 0.9, 0.0..=1.0).neutral_at(1.0));
    let with = |decay: f64| [old.defaults(), vec![decay.into()]].concat();
    let id = Identity::new(&old).of(&old.defaults());
    assert_eq!(Identity::new(&new).of(&with(1.0)), id);
    assert_ne!(Identity::new(&new).of(&with(0.9)), id);
    assert_ne!(Identity::new(&Declaration { version: 2, ..toy() }).of(&old.defaults()), id);

    let stored = schema::stamped(&old, old.parameters.iter().map(schema::parameter_field).collect());
    let batch = rows::batch(&Arc::new(stored), &[old.defaults()]).unwrap();
    let widened = rows::conform(&batch, &schema::declared(&new)[Table::Runs]).unwrap();
    assert_eq!(rows::Conditions::new(&widened, &new).row(0), with(1.0));
}

#[test]
fn a_parameter_added_later_is_null_in_the_old_rows_that_it_does_not_apply_to() {
    let (old, mut new) = (toy(), toy());
    new.parameters.push(Parameter::float("decay", 1.0, 0.0..=1.0).neutral_at(1.0).only_when("model", &["dqn"]));
    let supervised = vec!["supervised".into(), 1.into(), 0.5.into(), Value::Null];
    let stored = schema::stamped(&old, old.parameters.iter().map(schema::parameter_field).collect());
    let batch = rows::batch(&Arc::new(stored), &[old.defaults(), supervised]).unwrap();
    let widened = rows::conform(&batch, &schema::declared(&new)[Table::Runs]).unwrap();
    assert_eq!([0, 1].map(|row| rows::Conditions::new(&widened, &new).row(row)[4].clone()), [1.0.into(), Value::Null]);
}

#[test]
fn runs_are_numbered_longest_first_and_found_again() {
    let plan = plan("seeds = [9, 4]\ngrid.n = [2, 30, 1]");
    let labels: Vec<_> = (0..plan.runs()).map(|run| plan.label(run)).collect();
    assert_eq!(labels, ["n=30 seed=4", "n=30 seed=9", "n=2 seed=4", "n=2 seed=9", "n=1 seed=4", "n=1 seed=9"]);
    for run in 0..plan.runs() {
        let point = plan.point(run);
        assert_eq!(plan.locate(Point::from_id(point.id(), point.seed)), Some(run));
        assert_eq!(plan.locate(Point { seed: 5, ..point }), None);
    }
}

#[test]
fn a_parameter_that_does_not_apply_makes_no_replicates() {
    let plan = plan("[grid]\nmodel = ['dqn', 'supervised']\nshots = ['one', 'many']");
    assert_eq!(conditions(&plan), ["model=dqn shots=one", "model=dqn shots=many", "model=supervised"]);
}

#[test]
fn rules_exclude_and_override() {
    let rules = "[[exclude]]\nn = 2\nrate = 1\n[[override]]\nwhen = { n = [1, 2] }\nset = { shots = 'one' }";
    let plan = plan(&format!("[grid]\nn = [1, 2, 3]\nrate = [1]\n{rules}"));
    assert_eq!(conditions(&plan), ["n=1 rate=1.0 shots=one", "n=3 rate=1.0 shots=many"]);
}

#[test]
fn zipped_axes_cross_with_a_union() {
    let plan = program(
        "[[zip]]\nenv = ['a', 'b', 'c']\nbudget = [1, 2, 3]\n[[union]]\nalgo = 'ppo'\n[[union]]\nalgo = 'dqn'\nbuffer = [10, 20]",
    );
    let found = conditions(&plan);
    assert_eq!(found.len(), 9);
    assert_eq!([&found[1], &found[8]], ["env=b budget=2 algo=ppo", "env=c budget=3 algo=dqn buffer=20"]);
}

#[test]
fn a_range_gives_the_decimals_that_a_person_would_type() {
    for (range, expected) in [
        ("from = 0, to = 0.3, step = 0.1", "0.0 0.1 0.2 0.3"),
        ("from = -0.3, to = 0.31, step = 0.15", "-0.3 -0.15 0.0 0.15 0.3"),
        ("from = 0.1, to = 0.7, count = 4", "0.1 0.3 0.5 0.7"),
        ("from = 0, to = 1, count = 3", "0.0 0.5 1.0"),
        ("from = 1, to = 4", "1 2 3 4"),
        ("from = 10, to = 1, step = -4", "10 6 2"),
        ("from = 1e-5, to = 1e-1, count = 5, scale = 'log'", "1e-5 0.0001 0.001 0.01 0.1"),
        ("from = 3e-4, to = 3e-2, count = 3, scale = 'log'", "0.0003 0.003 0.03"),
        ("from = 1e-3, to = 1e-2, count = 3, scale = 'log'", "0.001 0.00316228 0.01"),
        ("from = 16, to = 4194304, count = 4, scale = 'log'", "16 1024 65536 4194304"),
    ] {
        assert_eq!(
            conditions(&program(&format!("grid.x = {{ {range} }}"))).join(" ").replace("x=", ""),
            expected,
            "{range}"
        );
    }
}

#[test]
fn more_random_samples_keep_the_earlier_ones() {
    let draw = "draw = { rate = { from = 1e-5, to = 1e-1, scale = 'log' }, n = { from = 1, to = 3 }, shots = ['one', 'many'] }";
    let sampled = |samples: u32, seed: u32| plan(&format!("[random]\nsamples = {samples}\nseed = {seed}\n{draw}"));
    assert_eq!(conditions(&sampled(1000, 0))[..10], conditions(&sampled(10, 0)));
    assert!(ids(&sampled(10, 1)).is_disjoint(&ids(&sampled(10, 0))));

    let many = sampled(1000, 0);
    let share = |test: fn(&[Value]) -> bool| {
        (0..many.conditions.len()).filter(|&it| test(&many.values(it))).count() as f64 / 1000.0
    };
    assert!((share(|it| it[2].as_float() < Some(1e-4)) - 0.25).abs() < 0.05);
    assert!((share(|it| it[1] == Value::Integer(3)) - 0.333).abs() < 0.05);
    assert_eq!(share(|it| it[2].as_float() < Some(1e-5) || it[2].as_float() > Some(0.1)), 0.0);
}

#[test]
fn only_a_changed_value_makes_stored_runs_stale() {
    let stored = plan("params.rate = 0.1\ngrid.n = [5]").values(0);
    for (now, stale) in [
        ("params.rate = 0.1\ngrid.n = [6, 7]", None),
        ("grid.rate = [0.2, 0.3]\ngrid.n = [5]", None),
        ("params.rate = 0.2\ngrid.n = [5]", Some("rate")),
        ("params.rate = 0.1\nparams.n = 6", Some("n")),
        ("params.rate = 0.1\ngrid.n = [5, 6]\noverride = [{ when = { n = 5 }, set = { rate = 0.3 } }]", Some("rate")),
        ("zip = [{ n = [5, 6], rate = [0.1, 0.2] }]", None),
        ("zip = [{ n = [6, 7], rate = [0.2, 0.3] }]", None),
        ("zip = [{ n = [5, 6], rate = [0.3, 0.2] }]", Some("rate")),
        ("grid.n = [5]\nunion = [{ model = 'supervised' }, { model = 'dqn', rate = [0.7] }]", None),
        ("grid.n = [5]\nunion = [{ model = 'supervised', rate = 0.1 }, { model = 'dqn', rate = 0.7 }]", Some("rate")),
    ] {
        assert_eq!(plan(now).staleness(&stored).map(|it| it.parameter).as_deref(), stale, "{now}");
    }
}

#[test]
fn the_sweep_as_run_gives_the_same_runs() {
    let text = "experiment = 'toy'\nseeds = [3, 1]\ntimeout = '2h'\n[grid]\nn = [1, 2]\nrate = { from = 0, to = 1, count = 3 }\n\
                [[exclude]]\nn = 1\nrate = 0\n[[override]]\nwhen = { n = 1 }\nset = { shots = 'one' }\n[analysis]\ntitle = 'kept'";
    let mut file = SweepFile::parse(text, Path::new("sweep.toml")).unwrap();
    file.fix("n", Value::Integer(2));
    let first = Plan::new(&file, toy(), &|_| Ok(Demand::new("toy", 1.0))).unwrap();
    let again = plan_for(toy(), &first.as_run).unwrap();
    assert_eq!((again.runs(), ids(&again), &again.settings), (6, ids(&first), &first.settings));
    assert!(again.as_run.contains("kept"));
}

#[test]
fn an_error_points_at_its_cause_and_gives_the_remedy() {
    for (body, place, words) in [
        ("sedes = 3", "sedes", "did you mean `seeds`"),
        ("[gird]\nn = [1]", "gird", "did you mean `grid`"),
        ("n = 3", "n", "under [params] or [grid]"),
        ("params.rtae = 1", "rtae", "did you mean `rate`"),
        ("params.N = 1", "N", "did you mean `n`"),
        ("grid.seed = [1]", "seed", "seeds = 10"),
        ("params.rate = '1e-3'", "'1e-3'", "without quotes"),
        ("params.rate = nan", "nan", "at least 0.0"),
        ("params.n = 1.5", "1.5", "type integer"),
        ("params.n = 0", "0", "1 to 10000000"),
        ("params.n = [1, 2]", "[1, 2]", "move it to [grid]"),
        ("params.model = 'DQN'", "'DQN'", "did you mean \"dqn\""),
        ("params.model = 2020-01-01", "2020-01-01", "in quotes"),
        ("grid.n = []", "[]", "at least one value"),
        ("grid.rate = [1e-4, 2, 0.0001]", "0.0001", "twice"),
        ("params.n = 1\ngrid.n = [2]", "n = [2]", "given twice"),
        ("grid.n = [1]\n[[exclude]]\nn = 2", "n = 2", "matches no condition"),
        (
            "grid.n = [1, 2]\nexclude = [{ n = 2.0 }]\noverride = [{ when = { n = [2] }, set = { rate = 1 } }]",
            "n = [2]",
            "matches no",
        ),
        ("grid.n = [1]\n[[exclude]]\nn = 1", "n = 1", "every condition is excluded"),
        ("[[zip]]\nn = [1, 2]\nrate = [1]", "rate = [1]", "differ in length"),
        ("[[zip]]\nn = [1, 2, 1]\nrate = [1, 1, 1]", "n = [1, 2, 1]", "places 1 and 3"),
        ("grid.n = { from = 1, to = 5, step = -1 }", "{ from = 1, to = 5, step = -1 }", "never gets"),
        ("grid.n = { from = 1, to = 9000000 }", "{ from = 1, to = 9000000 }", "an axis may have"),
        ("grid.n = { from = 1, to = 5, setp = 1 }", "setp", "did you mean `step`"),
        ("seeds\u{a0}= 3", "\u{a0}", "U+00A0"),
        ("random = { samples = 9, draw.n = { from = 1, to = 2 } }", "{ from = 1, to = 2 }", "only 1 or 2"),
        ("seeds = 0", "0", "at least one seed"),
        ("seeds = [1, 2, 1]", "1", "repeated"),
        ("timeout = 'soon'", "'soon'", "2h 30m"),
        ("resources.gpus = 1.5", "1.5", "whole number"),
        ("command = ['true']", "['true']", "experiment = \"command\""),
        (&format!("union = [{}]", "{ n = { from = 1, to = 1000000 } },".repeat(11)), "n", "over 10,000,000 values"),
        (
            &format!(
                "grid.n = {{ from = 1, to = 4000 }}\ngrid.rate = {{ from = 1, to = 4000 }}\nexclude = [{}]",
                "{ n = 1 },".repeat(70)
            ),
            "",
            "70 rules times 16,000,000 conditions",
        ),
        (&format!("seeds = [{}]", "1,".repeat(2_500_000)), "", "over 2,500,000 lines"),
        ("seeds = 9223372036854775807\ngrid.n = [1, 2, 3]", "", "20000000 runs"),
    ] {
        let text = format!("experiment = 'toy'\n{body}");
        let problem = plan_for(toy(), &text).expect_err(body);
        assert_eq!(&text[problem.span.clone().unwrap_or_default()], place, "{body}: {problem:?}");
        assert!(format!("{} {}", problem.message, problem.help).contains(words), "{body}: {problem:?}");
    }
}

#[test]
fn no_mutation_of_a_sweep_file_causes_a_panic() {
    let sound = "experiment = 'toy'\ncommand = ['x', '{a}', '--b={b.c}']\nseeds = [1, 2]\ntimeout = 5\nparams.b.c = 'é'\n\
                 grid.a = { from = 1, to = 9, count = 3, scale = 'log' }\nzip = [{ d = [1, 2], e = [true, false] }]\n\
                 union = [{}, { f = [0.5] }]\nrandom = { samples = 2, draw = { g = { from = 0, to = 1.0 } } }\n\
                 exclude = [{ d = 2 }]\noverride = [{ when = { a = 1 }, set = { h = 1 } }]";
    let words: Vec<&str> = sound.split_inclusive([' ', '\n']).collect();
    let odd =
        ["0 ", "-1, ", "1e308, ", "nan ", "inf, ", "[] ", "{} ", "[[]] ", "'' ", "'{', ", "9223372036854775807, ", ""];
    let swapped = (0..words.len()).flat_map(|place| words.iter().chain(&odd).map(move |other| (place, *other)));
    let swapped = swapped.map(|(place, other)| [&words[..place], &[other], &words[place + 1..]].concat().concat());
    let mut accepted = 0;
    for text in swapped.chain(seeds(5000).map(|seed| Random::new(seed).damage_text(sound))) {
        match plan_for(declaration(vec![]), &text) {
            Ok(_) => accepted += 1,
            Err(problem) => assert!(problem.span.is_none_or(|span| span.start <= text.len()), "{text}"),
        }
    }
    assert!(accepted > words.len(), "only {accepted} variants got as far as a plan");
}

#[test]
fn random_grids_equal_nested_loops() {
    for seed in seeds(200) {
        let mut random = Random::new(seed);
        let mut some = |most: usize| {
            let (first, count) = (random.below(9), 1 + random.below(most));
            (0..count).map(|place| (first + 4 * place) % 9).collect::<Vec<_>>()
        };
        let (axis, unions, left_out, changed) = (some(4), [some(3), some(3), some(3)], some(3), some(5));
        let alternatives = unions.each_ref().map(|it| format!("{{ b = {it:?} }}")).join(", ");
        let text = format!(
            "experiment = 'toy'\ncommand = ['x']\nparams.c = 0\ngrid.a = {axis:?}\nunion = [{alternatives}]\n\
             exclude = [{{ a = {left_out:?}, b = {changed:?} }}]\noverride = [{{ when.b = {changed:?}, set.c = 1 }}]"
        );
        let (mut seen, mut expected) = (BTreeSet::new(), Vec::new());
        for (a, b) in unions.iter().flat_map(|it| axis.iter().flat_map(move |a| it.iter().map(move |b| (a, b)))) {
            if !(left_out.contains(a) && changed.contains(b)) && seen.insert((a, b)) {
                expected.push(format!("c={} a={a} b={b}", u8::from(changed.contains(b))));
            }
        }
        let (file, mut declared) = (SweepFile::parse(&text, Path::new("sweep.toml")).unwrap(), declaration(vec![]));
        Program::declare(&file, &mut declared).unwrap();
        let plan = Plan::new(&file, declared, &|_| Ok(Demand::new("toy", 1.0)));
        let mut found = plan.as_ref().map(conditions).unwrap_or_default();
        found.sort();
        expected.sort();
        assert_eq!(found, expected, "{text}");
    }
}
