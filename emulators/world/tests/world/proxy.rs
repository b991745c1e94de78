use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio_socks::Error;
use tokio_socks::tcp::Socks5Stream;

use super::*;

async fn ask(world: &World, caller: IpAddr, address: &str) -> Result<String, Error> {
    let mut name = String::new();
    Socks5Stream::connect(world.operator(caller)?.proxy, address).await?.read_to_string(&mut name).await?;
    Ok(name)
}

#[tokio::test]
async fn a_dropped_connection_hangs_until_the_firewall_admits_it() {
    let world = World::start().await.unwrap();
    add_server(&world, guarded(1)).await;
    let mut stranger = std::pin::pin!(ask(&world, ip("192.0.2.99"), "203.0.113.1:6443"));
    assert!(tokio::time::timeout(Duration::from_millis(300), &mut stranger).await.is_err());
    assert_eq!(ask(&world, DEFAULT_OPERATOR, "203.0.113.1:6443").await.unwrap(), "node-1");

    world.upsert_machine(machine(1));
    assert_eq!(stranger.await.unwrap(), "node-1");
}

#[tokio::test]
async fn closed_ports_and_names_are_refused() {
    let world = World::start().await.unwrap();
    world.upsert_machine(machine(1));
    assert!(matches!(ask(&world, DEFAULT_OPERATOR, "203.0.113.1:7770").await, Err(Error::ConnectionRefused)));
    assert!(matches!(ask(&world, DEFAULT_OPERATOR, "api.invalid:6443").await, Err(Error::HostUnreachable)));
}

#[tokio::test]
async fn loopback_passes_through_and_the_echo_names_the_caller() {
    let world = World::start().await.unwrap();
    let Operator { proxy, echo } = world.operator(ip("192.0.2.77")).unwrap();
    let client = reqwest::Client::builder().proxy(reqwest::Proxy::all(format!("socks5h://{proxy}")).unwrap());
    let client = client.build().unwrap();
    for host in ["127.0.0.1", "localhost"] {
        let reply = client.get(format!("http://{host}:{}/", echo.port())).send().await.unwrap();
        assert_eq!(reply.text().await.unwrap(), "192.0.2.77\n");
    }
}
