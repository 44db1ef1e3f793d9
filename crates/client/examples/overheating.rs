//! Applies a trigger, sends readings, prints the alerts and ends.
//!
//! ```sh
//! epzilla up --dir run &
//! cargo run -p epzilla-client --example overheating -- run/epzilla.toml
//! ```

use std::env;
use std::error::Error;
use std::process::ExitCode;

use epzilla_client::{Apply, Client, Subscribe};
use serde::{Deserialize, Serialize};

const RULES: &str = "
    CREATE STREAM example_readings (sensor VARCHAR NOT NULL, celsius DOUBLE);

    CREATE TRIGGER example_overheating WITH (severity = 'high') AS
    SELECT sensor, celsius FROM example_readings WHERE celsius > 90;
";

#[derive(Serialize, Deserialize)]
struct Reading<'a> {
    sensor: &'a str,
    celsius: f64,
}

#[tokio::main]
async fn main() -> ExitCode {
    if let Err(error) = run().await {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

async fn run() -> Result<(), Box<dyn Error>> {
    let config = env::args_os().nth(1).or_else(|| env::var_os("EPZILLA_CONFIG"));
    let client = Client::connect(config.ok_or("pass the path of epzilla.toml, or set EPZILLA_CONFIG")?).await?;

    client.apply(Apply::new().sql("overheating.sql", RULES).owner("example")).await?;
    let mut alerts = client.alerts(Subscribe::from_now().trigger("example_overheating")).await?;

    let mut producer = client.producer();
    for (sensor, celsius) in [("boiler", 71.0), ("pump", 94.5), ("boiler", 88.0), ("boiler", 97.25)] {
        producer.send("example_readings", &Reading { sensor, celsius }).await?;
    }
    println!("{} readings are durable", producer.flush().await?.accepted());

    alerts.stop_at_now().await?;
    while let Some(alert) = alerts.next().await? {
        let Reading { sensor, celsius } = alert.row()?;
        println!("{}: {sensor} is at {celsius} °C", alert.trigger());
    }
    Ok(())
}
