//! Sends a file of trades as fast as the system takes them, and prints how many seconds that took.
//!
//! ```sh
//! cargo run --release -p epzilla-client --example send_trades -- run/epzilla.toml trades.jsonl
//! ```

use std::error::Error;
use std::time::Instant;
use std::{env, fs};

use epzilla_client::Client;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Trade<'a> {
    ts: i64,
    sym: &'a str,
    trader: &'a str,
    price: f64,
    qty: i64,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let [_, config, file] = &Vec::from_iter(env::args())[..] else { return Err("give CONFIG and FILE".into()) };
    let text = fs::read_to_string(file)?;
    let trades = text.lines().map(serde_json::from_str).collect::<Result<Vec<Trade>, _>>()?;
    let mut producer = Client::connect(config).await?.producer();

    let started = Instant::now();
    for trade in &trades {
        producer.send("trades", trade).await?;
    }
    let rejected = producer.flush().await?.rejected();
    println!("{}", started.elapsed().as_secs_f64());
    if rejected > 0 { Err(format!("{rejected} trades were rejected").into()) } else { Ok(()) }
}
