//! Compute and block volumes.

mod capabilities;
mod console;
mod firmware;
mod image;
mod import;
mod instance;
mod launch;
mod settings;
mod shapes;
mod stock;
mod volumes;

pub use self::capabilities::CapabilitySchema;
pub use self::console::ConsoleHistory;
pub use self::firmware::Boot;
pub use self::image::{Image, add_platform_images};
pub use self::instance::{Instance, Power};
pub use self::shapes::{SHAPES, Shape};
pub use self::stock::Stock;
pub use self::volumes::{BootVolume, Volume};
use crate::http::Routes;

pub fn routes(routes: Routes) -> Routes {
    let routes = routes
        .post_once("/instances", launch::launch)
        .get("/shapes", shapes::list)
        .post_once("/computeCapacityReports", stock::report);
    let parts = [instance::routes, image::routes, capabilities::routes, console::routes, volumes::routes];
    parts.iter().fold(routes, |routes, add| add(routes))
}
