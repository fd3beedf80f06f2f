//! Reference values from exact arithmetic, each put through the real binary as a CSV file.

use serde_json::{Value as Json, json};
use syrinx_analysis::stats::adjust::Adjustment;

use crate::fixtures::{file, rows};

fn list<'a>(case: &'a Json, input: &str) -> &'a [Json] {
    case["inputs"][input].as_array().unwrap()
}

fn run(header: &str, lines: impl Iterator<Item = String>, arguments: &str) -> Vec<Json> {
    rows(&file(format!("{header}\n{}\n", lines.collect::<Vec<_>>().join("\n"))).path, arguments).0
}

fn of_columns(case: &Json, names: &[&str], arguments: &str) -> Vec<Json> {
    let line = |row: usize| names.iter().map(|name| list(case, name)[row].to_string()).collect::<Vec<_>>().join(",");
    run(&names.join(","), (0..list(case, names[0]).len()).map(line), arguments)
}

/// The second group's rows are reversed, so that only the seed can pair them.
fn of_samples(case: &Json, options: &str) -> Json {
    let lines =
        |name: &'static str| list(case, name).iter().enumerate().map(move |(seed, it)| format!("{name},{seed},{it}"));
    run("group,seed,value", lines("x").chain(lines("y").rev()), &format!("compare --metric value --by group{options}"))
        .remove(0)
}

fn answer(case: &Json) -> Json {
    let option = |name: &str| case["options"][name].to_string().replace('"', "");
    match case["test"].as_str().unwrap() {
        test @ ("mann-whitney" | "wilcoxon") => {
            let row = of_samples(
                case,
                &format!(" --test {test} --method {} --alternative {}", option("method"), option("alternative")),
            );
            assert_eq!(row["method"], case["options"]["method"]);
            json!({"u": row["statistic"], "w_plus": row["statistic"], "p": row["p"]})
        }
        "t-test" => {
            let test = option("kind").replace("paired", "paired-t");
            let row = of_samples(case, &format!(" --test {test} --alternative {}", option("alternative")));
            json!({"t": row["statistic"], "df": row["df"], "p": row["p"]})
        }
        "cliffs-delta" => of_samples(case, ""),
        "anova" => {
            let terms = of_columns(case, &["y", "a", "b"], "anova --metric y --by a --by b");
            terms.into_iter().map(|row| (row["term"].as_str().unwrap().to_owned(), row)).collect()
        }
        "adjust" => {
            let adjustment: Adjustment = serde_json::from_value(case["options"]["method"].clone()).unwrap();
            let p: Vec<f64> = list(case, "p").iter().map(|p| p.as_f64().unwrap()).collect();
            json!({"adjusted": adjustment.apply(&p)})
        }
        "iqm" => of_columns(case, &["x"], "summary --metric x --statistic iqm").remove(0),
        "bootstrap" => {
            let [statistic, method, level, resamples] = ["statistic", "method", "level", "resamples"].map(option);
            let options =
                format!("--statistic {statistic} --interval {method} --level {level} --resamples {resamples}");
            of_columns(case, &["x"], &format!("summary --metric x {options}")).remove(0)
        }
        "survival" => of_columns(
            case,
            &["time", "event"],
            &format!("survival --time time --event event --horizon {}", option("horizon")),
        )
        .remove(0),
        "log-rank" => {
            let row = of_columns(case, &["time", "event", "group"], "survival --time time --event event --by group")
                .remove(0);
            json!({"chi2": row["log_rank_chi2"], "p": row["log_rank_p"]})
        }
        "fisher" => {
            let count = |cell: usize| list(case, "table")[cell / 2][cell % 2].as_u64().unwrap();
            let lines = (0..4).flat_map(|cell| (0..count(cell)).map(move |_| format!("{},{}", cell / 2, 1 - cell % 2)));
            run("group,won", lines, "compare --metric won --by group --test fisher").remove(0)
        }
        other => panic!("no way to run {other}"),
    }
}

fn agrees(got: &Json, expected: &Json, tolerance: &Json) -> bool {
    match expected {
        Json::Object(fields) => {
            fields.iter().all(|(key, it)| got.get(key).is_some_and(|got| agrees(got, it, tolerance)))
        }
        Json::Array(items) => items.iter().enumerate().all(|(index, it)| agrees(&got[index], it, tolerance)),
        Json::Number(_) => {
            let [expected, absolute, relative] =
                [expected, &tolerance["abs"], &tolerance["rel"]].map(|it| it.as_f64().unwrap());
            got.as_f64().is_some_and(|got| (got - expected).abs() <= absolute + relative * expected.abs())
        }
        _ => got == expected,
    }
}

#[test]
fn every_reference_value_is_reproduced() {
    let golden: Json = serde_json::from_str(include_str!("golden.json")).unwrap();
    let cases = golden["cases"].as_array().unwrap();
    assert_eq!(cases.len(), 126);
    let failure = |case: &Json| {
        let got = answer(case);
        (!agrees(&got, &case["expected"], &case["tol"]))
            .then(|| format!("{}: expected {}, got {got}", case["id"], case["expected"]))
    };
    let failures: Vec<String> = cases.iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
