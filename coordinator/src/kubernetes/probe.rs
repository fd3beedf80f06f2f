//! The coordinator's health check, over the same mutual TLS as a worker's connection.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use syrinx_proto::JoinFile;
use tonic::transport::Endpoint;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

/// Less than the kubelet allows, so that its event has our reason.
const PATIENCE: Duration = Duration::from_secs(8);

pub async fn probe(join_file: &Path) -> Result<()> {
    let file = JoinFile::read(join_file).context("the coordinator is still starting")?;
    // It closes its port a little before it exits.
    if file.finished {
        return Ok(());
    }
    let address = file.addresses.first().context("the join file names no address")?;
    let check = async {
        let channel = Endpoint::from_shared(format!("https://{address}"))?.tls_config(file.tls())?.connect().await?;
        anyhow::Ok(HealthClient::new(channel).check(HealthCheckRequest::default()).await?.into_inner().status())
    };
    let status = tokio::time::timeout(PATIENCE, check).await.context("the coordinator does not answer")??;
    ensure!(status == ServingStatus::Serving, "the coordinator says {}", status.as_str_name());
    Ok(())
}
