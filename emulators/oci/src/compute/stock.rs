//! Host capacity, and the report on it.

use serde::Deserialize;
use serde_json::{Value, json};

use super::Shape;
use super::shapes::SizeRequest;
use crate::error::{ApiError, Result, require};
use crate::http::{Call, Reply};
use crate::identity::TENANCY;
use crate::region::{FAULT_DOMAINS, check_fault_domain};
use crate::store::Ocid;
use crate::tenancy::{Tenancy, timestamp};
use crate::{Place, Shortage};

#[derive(Default)]
pub struct Stock(Vec<(&'static Shape, Place, Shortage)>);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Request {
    compartment_id: Ocid,
    availability_domain: String,
    shape_availabilities: Vec<Question>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Question {
    instance_shape: String,
    instance_shape_config: Option<SizeRequest>,
    fault_domain: Option<String>,
}

impl Stock {
    pub fn sell_out(&mut self, shape: &'static Shape, place: Place, shortage: Shortage) {
        self.0.push((shape, place, shortage));
    }

    /// The wanted fault domain, or else any that has room.
    pub fn place(&self, shape: &Shape, domain: usize, wanted: Option<&str>) -> Result<&'static str> {
        let room = self.room(shape, domain, wanted, |_| true);
        room.ok_or_else(|| ApiError::new(500, "InternalError", "Out of host capacity."))
    }

    fn room(
        &self,
        shape: &Shape,
        domain: usize,
        wanted: Option<&str>,
        counts: fn(Shortage) -> bool,
    ) -> Option<&'static str> {
        let is_full = |fault_domain: usize| {
            self.0.iter().any(|&(sold_out, place, shortage)| {
                let here = place.domain.is_none_or(|it| it == domain)
                    && place.fault_domain.is_none_or(|it| it == fault_domain);
                sold_out == shape && here && counts(shortage)
            })
        };
        let mut candidates = FAULT_DOMAINS.into_iter().zip(1..).filter(|(name, _)| wanted.is_none_or(|it| it == *name));
        candidates.find(|(_, number)| !is_full(*number)).map(|(name, _)| name)
    }
}

pub fn report(tenancy: &mut Tenancy, call: &Call) -> Result<Reply> {
    let request: Request = call.json()?;
    require(request.compartment_id == TENANCY, "A capacity report must be made in the root compartment")?;
    let domain = call.region.domain_number(&request.availability_domain)?;
    let answer = |question: &Question| {
        let fault_domain = question.fault_domain.as_deref();
        check_fault_domain(fault_domain)?;
        let shape = Shape::named(&question.instance_shape).ok_or_else(|| ApiError::invalid("Invalid instanceShape"))?;
        let size = shape.size(question.instance_shape_config.as_ref())?;
        let status = match tenancy.stock.room(shape, domain, fault_domain, |shortage| shortage == Shortage::Listed) {
            _ if !shape.is_offered(&call.region, domain) => "HARDWARE_NOT_SUPPORTED",
            Some(_) => "AVAILABLE",
            None => "OUT_OF_HOST_CAPACITY",
        };
        Ok(json!({
            "instanceShape": shape.name,
            "instanceShapeConfig": {"ocpus": size.ocpus, "memoryInGBs": size.memory},
            "faultDomain": fault_domain,
            "availableCount": null,
            "availabilityStatus": status,
        }))
    };
    Ok(Reply::json(json!({
        "compartmentId": TENANCY,
        "availabilityDomain": request.availability_domain,
        "shapeAvailabilities": request.shape_availabilities.iter().map(answer).collect::<Result<Value>>()?,
        "timeCreated": timestamp(),
    })))
}
