//! The shapes on offer, and the sizes that each can take.

use serde::Deserialize;
use serde_json::{Value, json};
use talos_cloud_emulator_world::Arch;

use super::Image;
use crate::error::{ApiError, Result, require};
use crate::http::{Call, Reply};
use crate::region::Region;
use crate::tenancy::Tenancy;

const MOST_MEMORY_PER_OCPU: f64 = 64.0;

#[derive(PartialEq)]
pub struct Shape {
    pub name: &'static str,
    pub arch: Arch,
    processor: &'static str,
    /// The service limit that its OCPUs count against.
    pub limit: &'static str,
    /// The default, for a flexible shape.
    size: Size,
    /// `None` for a fixed shape.
    largest: Option<Size>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Size {
    pub ocpus: f64,
    pub memory: f64,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SizeRequest {
    ocpus: Option<f64>,
    #[serde(rename = "memoryInGBs")]
    memory: Option<f64>,
}

pub static SHAPES: [Shape; 9] = [
    flexible(
        "VM.Standard.A1.Flex",
        Arch::Arm64,
        "3.0 GHz Ampere® Altra™",
        "standard-a1-core-count",
        [6.0, 80.0, 512.0],
    ),
    flexible(
        "VM.Standard.A2.Flex",
        Arch::Arm64,
        "3.0 GHz Ampere® AmpereOne™",
        "standard-a2-core-count",
        [6.0, 78.0, 946.0],
    ),
    flexible("VM.Standard.A4.Flex", Arch::Arm64, "Ampere® AmpereOne™ M", "standard-a4-core-count", [7.0, 45.0, 700.0]),
    flexible(
        "VM.Standard.E4.Flex",
        Arch::Amd64,
        "2.55 GHz AMD EPYC™ 7J13",
        "standard-e4-core-count",
        [16.0, 64.0, 1024.0],
    ),
    flexible(
        "VM.Standard.E5.Flex",
        Arch::Amd64,
        "2.4 GHz AMD EPYC™ 9J14",
        "standard-e5-core-count",
        [12.0, 94.0, 1049.0],
    ),
    flexible(
        "VM.Standard.E6.Flex",
        Arch::Amd64,
        "2.7 GHz AMD EPYC™ 9J45",
        "standard-e6-core-count",
        [11.0, 126.0, 1454.0],
    ),
    flexible(
        "VM.Standard3.Flex",
        Arch::Amd64,
        "2.6 GHz Intel® Xeon® 8358",
        "standard3-core-count",
        [16.0, 32.0, 512.0],
    ),
    fixed("VM.Standard2.1", "2.0 GHz Intel® Xeon® 8167M", "standard2-core-count", 15.0),
    fixed("VM.Standard.E2.1.Micro", "2.0 GHz AMD EPYC™ 7551", "standard-e2-micro-core-count", 1.0),
];

const fn fixed(name: &'static str, processor: &'static str, limit: &'static str, memory: f64) -> Shape {
    Shape { name, arch: Arch::Amd64, processor, limit, size: Size { ocpus: 1.0, memory }, largest: None }
}

const fn flexible(
    name: &'static str,
    arch: Arch,
    processor: &'static str,
    limit: &'static str,
    sizes: [f64; 3],
) -> Shape {
    let [memory_per_ocpu, ocpus, memory] = sizes;
    Shape { arch, largest: Some(Size { ocpus, memory }), ..fixed(name, processor, limit, memory_per_ocpu) }
}

/// With no domain named, a shape is listed once for each domain that has it.
pub fn list(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    call.allow(&["compartmentId", "availabilityDomain", "imageId", "shape"])?;
    tenancy.scope(call)?;
    let image = call.optional("imageId").map(|id| tenancy.find::<Image>(call, id)).transpose()?;
    let wanted = call.optional("availabilityDomain").map(|name| call.region.domain_number(name)).transpose()?;
    let domains = (1..=call.region.domains().len()).filter(|domain| wanted.is_none_or(|wanted| wanted == *domain));
    let shapes = domains.flat_map(|domain| SHAPES.iter().filter(move |shape| shape.is_offered(&call.region, domain)));
    let shapes = shapes.filter(|shape| image.is_none_or(|image| image.shapes.contains(shape.name))).map(Shape::render);
    call.page(tenancy, shapes.filter(|shape| call.matches(&["shape"], shape)).collect())
}

impl Shape {
    pub fn named(name: &str) -> Option<&'static Self> {
        SHAPES.iter().find(|shape| shape.name == name)
    }

    /// The free x86 shape is in only one domain of a region.
    pub fn is_offered(&self, region: &Region, domain: usize) -> bool {
        !self.name.ends_with(".Micro") || domain == region.domains().len()
    }

    pub fn size(&self, request: Option<&SizeRequest>) -> Result<Size> {
        let (ocpus, memory) = request.map_or((None, None), |request| (request.ocpus, request.memory));
        let Some(largest) = self.largest else {
            let size = Size { ocpus: ocpus.unwrap_or(self.size.ocpus), memory: memory.unwrap_or(self.size.memory) };
            return require(size == self.size, format!("Invalid shapeConfig: {} is not flexible", self.name))
                .map(|()| size);
        };
        let ocpus =
            ocpus.ok_or_else(|| ApiError::invalid(format!("Invalid shapeConfig: {} needs ocpus", self.name)))?;
        let memory = memory.unwrap_or((ocpus * self.size.memory).min(largest.memory));
        let fits = ocpus.fract() == 0.0 && (1.0..=largest.ocpus).contains(&ocpus);
        require(fits, format!("Invalid shapeConfig: ocpus must be a whole number from 1 to {}", largest.ocpus))?;
        let most = largest.memory.min(ocpus * MOST_MEMORY_PER_OCPU);
        require(
            (ocpus..=most).contains(&memory),
            format!("Invalid ratio of memory in GB to OCPUs: {memory} to {ocpus}"),
        )?;
        Ok(Size { ocpus, memory })
    }

    pub fn config(&self, size: Size) -> Value {
        json!({"ocpus": size.ocpus, "memoryInGBs": size.memory, "processorDescription": self.processor})
    }

    fn render(&self) -> Value {
        let mut shape = self.config(self.size);
        shape["shape"] = json!(self.name);
        shape["isFlexible"] = json!(self.largest.is_some());
        shape["quotaNames"] = json!([self.limit]);
        shape["ocpuOptions"] = json!(self.largest.map(|largest| json!({"min": 1.0, "max": largest.ocpus})));
        shape["memoryOptions"] = json!(self.largest.map(|largest| json!({
            "minInGBs": 1.0,
            "maxInGBs": largest.memory,
            "defaultPerOcpuInGBs": self.size.memory,
            "minPerOcpuInGBs": 1.0,
            "maxPerOcpuInGBs": MOST_MEMORY_PER_OCPU,
        })));
        shape
    }
}
