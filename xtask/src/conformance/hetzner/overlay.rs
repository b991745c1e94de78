//! What has changed in the API since the copy of its spec was taken, on 2026-07-08.
//!
//! Schemas are repeated wherever they are used, so each is recognised by properties that only it has.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

pub fn apply(document: &mut Value) -> Result<()> {
    let paths = &mut document["paths"];

    // 2026-09-15
    add_network_members(paths)?;
    let dates = json!({"announced": {"type": "string"}, "unavailable_after": {"type": "string"}});
    edit(paths, &["os_flavor", "disk_size"], |image| {
        add(image, "deprecation", object(dates.clone(), ["object", "null"]))
    })?;
    edit(paths, &["listen_port", "status"], |health| {
        let details = [
            "unspecified",
            "layer4_no_connection",
            "layer4_timeout",
            "layer7_timeout",
            "unexpected_http_status",
            "unexpected_http_content",
        ];
        health["properties"]["detail"] = json!({"enum": details});
        health["properties"]["http_status_code"] = json!({"type": "integer"});
    })?;

    // 2026-09-23. Hetzner has not said what a load balancer's address has here; `load_balancer` is a guess.
    edit(paths, &["assignee_type", "blocked"], |ip| {
        ip["properties"]["assignee_type"]["enum"] = json!(["server", "unassigned", "load_balancer"]);
    })?;

    // 2026-09-30
    for (action, field) in [("/change_ttl", "ttl"), ("/change_dns_ptr", "dns_ptr")] {
        for (_, methods) in paths.as_object_mut().into_iter().flatten().filter(|(path, _)| path.ends_with(action)) {
            require(request(methods)?, field);
        }
    }

    // 2026-10-01
    paths.as_object_mut().context("no paths")?.retain(|path, _| !path.starts_with("/datacenters"));

    // 2026-10-05. The Python SDK reads the primary IP from `id`, and calls it `primary_ip` itself.
    let action = paths["/load_balancers/{id}/actions/add_target"]["post"]["responses"].clone();
    paths["/load_balancers/{id}"]["delete"]["responses"] = action;
    let id = json!({"type": ["integer", "null"]});
    request(&mut paths["/load_balancers"])?["properties"]["public_net"] =
        json!({"type": "object", "properties": {"ipv4": id, "ipv6": id}});
    edit(paths, &["enabled", "ipv4", "ipv6"], |public_net| {
        for family in ["ipv4", "ipv6"] {
            public_net["properties"][family]["properties"]["id"] = id.clone();
        }
    })?;

    // 2026-10-27
    let assignee = object(json!({"id": {"type": "integer"}, "type": {"enum": ["server"]}}), ["object", "null"]);
    edit(paths, &["linux_device", "server"], |volume| add(volume, "assignee", assignee.clone()))?;
    for path in ["/volumes", "/volumes/{id}/actions/attach"] {
        let schema = request(&mut paths[path])?;
        schema["properties"]["assignee"] = assignee.clone();
        make_optional(schema, "server");
    }

    // 2026-11-02
    for marker in ["os_flavor", "cpu_type", "max_targets"] {
        edit(paths, &["deprecated", marker], |schema| {
            make_optional(schema, "deprecated");
            schema["properties"].as_object_mut().map(|properties| properties.remove("deprecated"));
        })?;
    }

    admit_numeric_ids(paths)?;
    admit_https_settings_for_http(paths)
}

/// Not a change: the Python SDK cannot read an HTTP service that lacks two fields which the spec keeps for HTTPS.
fn admit_https_settings_for_http(paths: &mut Value) -> Result<()> {
    edit(paths, &["cookie_name", "sticky_sessions"], |settings| {
        settings["properties"]["redirect_http"] = json!({"type": "boolean"});
        settings["properties"]["certificates"] = json!({"type": "array", "items": {"type": "integer"}});
    })
}

/// Not a change: the spec's prose says "ID or name" where its types say string, and the Python SDK sends numbers.
fn admit_numeric_ids(paths: &mut Value) -> Result<()> {
    let fields = [
        ("/servers", ["server_type", "image", "location", "ssh_keys/items"].as_slice()),
        ("/volumes", &["location"]),
        ("/load_balancers", &["load_balancer_type", "location"]),
        ("/load_balancers/{id}/actions/change_type", &["load_balancer_type"]),
    ];
    for (path, fields) in fields {
        for field in fields {
            let kind = request(&mut paths[path])?.pointer_mut(&format!("/properties/{field}/type"));
            *kind.with_context(|| format!("{path} has no {field}"))? = json!(["string", "integer"]);
        }
    }
    Ok(())
}

fn add_network_members(paths: &mut Value) -> Result<()> {
    let text = json!({"type": "string"});
    let kind = json!({"type": "string", "enum": ["server", "load_balancer"]});
    let status = json!({"type": "string", "enum": ["ok", "attaching", "detaching", "updating", "error"]});
    let list = |items: &Value| json!({"type": "array", "items": items});
    let member = json!({"id": {"type": "integer"}, "type": kind, "ip": text, "alias_ips": list(&text), "subnet": text, "status": status});

    // Like the network's list of actions, with other items and filters.
    let mut operation = paths["/networks/{id}/actions"]["get"].clone();
    let parameters = operation["parameters"].as_array_mut().context("no parameters")?;
    parameters.retain(|parameter| parameter["name"] != "sort" && parameter["name"] != "status");
    for (name, items) in [("type", &kind), ("status", &status), ("subnet", &text), ("sort", &text)] {
        parameters.push(json!({"name": name, "in": "query", "schema": list(items)}));
    }
    let reply = operation.pointer_mut("/responses/200/content/application~1json/schema").context("no reply")?;
    *reply =
        object(json!({"members": list(&object(member, ["object"])), "meta": reply["properties"]["meta"]}), ["object"]);
    paths["/networks/{id}/members"] = json!({"get": operation});
    Ok(())
}

/// Changes every schema that has all of these properties, and fails if none has: the overlay is then out of date.
fn edit(paths: &mut Value, properties: &[&str], change: impl Fn(&mut Value)) -> Result<()> {
    let (mut pending, mut found) = (vec![paths], false);
    while let Some(value) = pending.pop() {
        if properties.iter().all(|name| value["properties"].get(name).is_some()) {
            change(value);
            found = true;
        }
        match value {
            Value::Object(members) => pending.extend(members.values_mut()),
            Value::Array(items) => pending.extend(items),
            _ => {}
        }
    }
    ensure!(found, "no schema has the properties {properties:?}");
    Ok(())
}

fn request(methods: &mut Value) -> Result<&mut Value> {
    methods
        .pointer_mut("/post/requestBody/content/application~1json/schema")
        .context("an operation has no request body")
}

/// An object with all of these properties.
fn object<const N: usize>(properties: Value, types: [&str; N]) -> Value {
    let required: Vec<_> = properties.as_object().into_iter().flat_map(|it| it.keys()).collect();
    json!({"type": types.as_slice(), "required": required, "properties": properties})
}

fn add(schema: &mut Value, name: &str, property: Value) {
    schema["properties"][name] = property;
    require(schema, name);
}

fn require(schema: &mut Value, name: &str) {
    make_optional(schema, name);
    let required = schema["required"].as_array().into_iter().flatten().cloned();
    schema["required"] = required.chain([json!(name)]).collect();
}

fn make_optional(schema: &mut Value, name: &str) {
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        required.retain(|other| other != name);
    }
}
