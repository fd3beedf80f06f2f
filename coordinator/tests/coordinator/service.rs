//! The gRPC service over TLS, against a client that is not an honest worker.

use std::sync::Arc;

use syrinx_coordinator::scheduler::every_run;
use syrinx_coordinator::store::{Folder, Inventory, Remedies, Store};
use syrinx_coordinator::{Coordinator, Listen, Listener};
use syrinx_proto::coordinator_client::CoordinatorClient;
use syrinx_proto::{Delivery, Engine, Hello, JoinFile, PROTOCOL, Upload, upload, worker_message};
use syrinx_sweep::format::Table;
use syrinx_sweep::shard::ShardWriter;
use syrinx_sweep::{Declaration, Metric, Parameter, Plan, Point, Value, digest, rows, schema};
use tonic::Code;
use tonic::transport::Channel;

use crate::{LEASE, plan};

struct Rig {
    plan: Arc<Plan>,
    channel: Channel,
    folder: tempfile::TempDir,
    _coordinator: Coordinator,
}

async fn rig() -> Rig {
    let (plan, folder) = (plan(&[1.0], 2, 0, false), tempfile::tempdir().unwrap());
    let (store, done) = Store::open(Folder(folder.path().into()), plan.clone(), Remedies::default()).unwrap();
    let path = folder.path().join("join.json");
    let listen =
        Listen { address: "127.0.0.1:0".into(), advertise: None, join_file: Some(path.clone()), credentials: None };
    let listener = Listener::open(listen, &store.folder).unwrap();
    let coordinator = Coordinator::start(plan.clone(), store, done, every_run(&plan), LEASE, Some(listener)).unwrap();
    let join = JoinFile::read(&path).unwrap();
    let endpoint = Channel::from_shared(format!("https://{}", join.addresses[0])).unwrap();
    let endpoint = endpoint.tls_config(join.tls()).unwrap();
    Rig { plan, channel: endpoint.connect().await.unwrap(), folder, _coordinator: coordinator }
}

#[tokio::test]
async fn a_worker_of_another_build_is_refused_with_the_reason() {
    let rig = rig().await;
    for (protocol, version, engine, expected) in [
        (PROTOCOL, 1, "odd", None),
        (PROTOCOL + 1, 1, "odd", Some("protocol")),
        (PROTOCOL, 2, "odd", Some("version 2 of `toy`")),
        (PROTOCOL, 1, "other", Some("engine `odd`")),
    ] {
        let engines = vec![Engine { experiment: "toy".into(), version, name: engine.into() }];
        let hello = worker_message::Kind::Hello(Hello { protocol, engines, ..Hello::default() });
        let refusal = CoordinatorClient::new(rig.channel.clone()).session(tokio_stream::once(hello.into())).await.err();
        assert_eq!(refusal.as_ref().map(|it| it.code()), expected.map(|_| Code::FailedPrecondition));
        assert!(refusal.zip(expected).is_none_or(|(refusal, words)| refusal.message().contains(words)));
    }
}

#[tokio::test]
async fn it_answers_health_checks_and_reflection() {
    use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};
    use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
    use tonic_reflection::pb::v1::{ServerReflectionRequest, server_reflection_request::MessageRequest};
    let rig = rig().await;
    let health = HealthClient::new(rig.channel.clone())
        .check(HealthCheckRequest { service: "syrinx.v1.Coordinator".into() })
        .await;
    assert_eq!(health.unwrap().into_inner().status(), ServingStatus::Serving);
    let request = ServerReflectionRequest {
        host: String::new(),
        message_request: Some(MessageRequest::ListServices(String::new())),
    };
    let answers =
        ServerReflectionClient::new(rig.channel.clone()).server_reflection_info(tokio_stream::once(request)).await;
    assert!(format!("{:?}", answers.unwrap().into_inner().message().await).contains("syrinx.v1.Coordinator"));
}

/// `runs` are points with their value of `n`; `curves` gives the run of each row.
fn shard(declaration: &Declaration, runs: &[(Point, i64)], curves: &[Point]) -> Vec<u8> {
    let (schemas, id) = (schema::declared(declaration), |point: &Point| Value::from(point.id().to_string().as_str()));
    let runs =
        runs.iter().map(|(point, n)| vec![id(point), Value::Integer(point.seed as i64), Value::Integer(*n)]).collect();
    let mut writer = ShardWriter::new(Vec::new());
    for (table, mut rows) in
        [(Table::Runs, runs), (Table::Curves, curves.iter().map(|it| vec![id(it)]).collect::<Vec<_>>())]
    {
        rows.iter_mut().for_each(|row| row.resize(schemas[table].fields().len(), Value::Null));
        writer.table(table, &schemas[table], [Ok(rows::batch(&schemas[table], &rows).unwrap())]).unwrap();
    }
    writer.finish().unwrap()
}

#[tokio::test]
async fn only_a_sound_shard_counts() {
    let rig = rig().await;
    let (ours, a, b) = (&rig.plan.declaration, rig.plan.point(0), rig.plan.point(1));
    let sound = shard(ours, &[(a, 1), (b, 1)], &[a, a, b]);
    let changed = |change: fn(&mut Declaration)| {
        let mut declaration = ours.clone();
        change(&mut declaration);
        shard(&declaration, &[(a, 1)], &[])
    };
    for (content, is_cut, expected) in [
        (shard(ours, &[(a, 2)], &[]), false, "other parameters than its id"),
        (shard(ours, &[(Point { seed: 9, ..a }, 1)], &[]), false, "not in the sweep"),
        (shard(ours, &[(a, 1), (a, 1)], &[]), false, "twice"),
        (shard(ours, &[(a, 1)], &[b]), false, "a curve but no row"),
        (shard(ours, &[(a, 1), (b, 1)], &[a, b, a]), false, "in pieces"),
        (changed(|it| it.version = 2), false, "another experiment or version"),
        (changed(|it| it.metrics.push(Metric::float("extra", ""))), false, "unknown column `extra`"),
        (changed(|it| it.step = "episode".into()), false, "lacks the column `step`"),
        (changed(|it| it.parameters[0] = Parameter::float("n", 1.0, ..)), false, "other types"),
        (b"not a shard".to_vec(), false, "refused"),
        (sound.clone(), true, "cut short"),
        (sound, false, "accepted"),
    ] {
        let header =
            upload::Kind::Delivery(Delivery { digest: digest(content.as_slice()).unwrap(), ..Delivery::default() });
        let chunks = syrinx_proto::chunks(&content[..content.len() - usize::from(is_cut)])
            .map(|it| upload::Kind::Chunk(it.unwrap()));
        let uploads: Vec<_> = [header].into_iter().chain(chunks).map(|kind| Upload { kind: Some(kind) }).collect();
        let answer = CoordinatorClient::new(rig.channel.clone()).deliver(tokio_stream::iter(uploads)).await;
        let answer = answer.map_or_else(|status| status.message().to_owned(), |_| "accepted".to_owned());
        assert!(answer.contains(expected), "{expected}: {answer}");
        let stored = Inventory::take(&Folder(rig.folder.path().into())).unwrap().sources(Table::Runs).count();
        assert_eq!(stored, usize::from(expected == "accepted"), "{expected}");
    }
}
