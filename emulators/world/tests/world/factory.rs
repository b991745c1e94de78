use serde_json::Value;

use super::*;

async fn post(world: &World, schematic: &str) -> reqwest::Response {
    http().post(format!("{}/schematics", world.factory_url())).body(schematic.to_owned()).send().await.unwrap()
}

async fn id_of(world: &World, schematic: &str) -> String {
    let reply = post(world, schematic).await;
    assert_eq!(reply.status(), 201);
    reply.json::<Value>().await.unwrap()["id"].as_str().unwrap().to_owned()
}

fn with_extensions(names: &str) -> String {
    format!("customization: {{systemExtensions: {{officialExtensions: [{names}]}}}}")
}

#[tokio::test]
async fn schematics_get_the_ids_that_the_real_factory_gives() {
    let world = World::start().await.unwrap();
    let cases = [
        ("{}", "376567988ad37013"),
        (&with_extensions(""), "376567988ad37013"),
        (&with_extensions("siderolabs/iscsi-tools, siderolabs/util-linux-tools"), "613e1592b2da41ae"),
        ("customization:\n  extraKernelArgs:\n  - noapic\n  - nolapic\n", "9cba8e32753f91a1"),
        ("customization: {meta: [{value: foo, key: 0x0a}]}", "d308a2a5ee2277be"),
        ("overlay: {name: rpi_generic, image: siderolabs/sbc-raspberrypi}", "ee21ef4a5ef808a9"),
        (r#"{"customization": {"diskImage": {"sectorSize": 4096}}}"#, "92833e9ddd9bb9e1"),
    ];
    for (schematic, start) in cases {
        assert_eq!(&id_of(&world, schematic).await[..16], start, "{schematic}");
    }
    assert!(world.requests().iter().all(|request| request.service == "factory" && !request.write));
}

#[tokio::test]
async fn a_schematic_with_an_unknown_key_or_an_owner_is_refused() {
    let world = World::start().await.unwrap();
    for schematic in ["customisation: {}", "customization: {extensions: []}", "owner: me", ""] {
        assert_eq!(post(&world, schematic).await.status(), 400, "{schematic}");
    }
}

#[tokio::test]
async fn an_image_needs_a_posted_schematic_a_release_a_known_file_and_known_extensions() {
    let world = World::start().await.unwrap();
    let good = id_of(&world, &with_extensions("siderolabs/iscsi-tools")).await;
    let misspelt = id_of(&world, &with_extensions("siderolabs/iscsi")).await;
    let cases = [
        (format!("{good}/v1.14.0/hcloud-amd64.raw.xz"), 200),
        (format!("{good}/1.12.6/metal-arm64.iso"), 200),
        (format!("{}/v1.14.0/hcloud-amd64.raw.xz", "0".repeat(64)), 404),
        (format!("{good}/v1.14.99/hcloud-amd64.raw.xz"), 404),
        (format!("{good}/v1.14.0/hcloud-x86.raw.xz"), 400),
        (format!("{good}/v1.14.0/hcloud-amd64.img"), 400),
        (format!("{misspelt}/v1.14.0/hcloud-amd64.raw.xz"), 400),
        (format!("{good}/v1.14.0/hcloud-amd64.raw.xz.sha256"), 402),
    ];
    for (path, status) in cases {
        let url = format!("{}/image/{path}", world.factory_url());
        assert_eq!(http().head(&url).send().await.unwrap().status(), status, "{path}");
        assert_eq!(world.image_at(&url).map_or_else(|error| error.status, |_| 200), status, "{path}");
    }

    let image = world.image_at(&format!("{}/image/{good}/1.13.9/hcloud-arm64.raw.xz", world.factory_url())).unwrap();
    let (platform, version, format) = ("hcloud".into(), "v1.13.9".into(), "raw.xz".into());
    assert_eq!(image, Image { platform, arch: Arch::Arm64, version, schematic: good, format });
}

#[tokio::test]
async fn a_download_has_its_formats_header_and_says_which_image_it_stands_for() {
    let world = World::start().await.unwrap();
    let url = format!("{}/image/{}/v1.13.9/nocloud-amd64.qcow2", world.factory_url(), id_of(&world, "{}").await);
    let bytes = http().get(&url).send().await.unwrap().bytes().await.unwrap();
    assert!(bytes.starts_with(b"QFI\xfb"));
    assert_eq!(Image::in_download(&bytes), Some(world.image_at(&url).unwrap()));
    assert_eq!(Image::in_download(&[0; 1024]), None);
}

#[tokio::test]
async fn releases_and_their_extensions_are_listed() {
    let world = World::start().await.unwrap();
    let get = async |path: &str| http().get(format!("{}{path}", world.factory_url())).send().await.unwrap();
    let versions: Vec<String> = get("/versions").await.json().await.unwrap();
    assert_eq!((versions[0].as_str(), versions.last().unwrap().as_str()), ("v1.12.0", "v1.14.1"));
    let extensions: Vec<Value> = get("/version/v1.14.0/extensions/official").await.json().await.unwrap();
    assert!(extensions.iter().any(|extension| extension["name"] == "siderolabs/iscsi-tools"));
    assert_eq!(get("/version/v1.15.0/extensions/official").await.status(), 404);
}
