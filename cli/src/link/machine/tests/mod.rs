mod outages;
mod pacing;
mod refusals;
mod world;

use std::time::Duration;

use world::{Network, World};

/// A link that has been connected for a second, over a WebSocket or over HTTP.
fn connected(is_socket: bool) -> World {
    let mut world = World::new(Network {
        blocks_sockets: !is_socket,
        ..Network::default()
    });
    world.run(1.0);
    assert_eq!(world.is_on_socket(), is_socket);
    world
}

fn longest_gap(times: impl IntoIterator<Item = Duration>) -> Duration {
    let times: Vec<_> = times.into_iter().collect();
    times
        .windows(2)
        .map(|pair| pair[1] - pair[0])
        .max()
        .unwrap()
}
