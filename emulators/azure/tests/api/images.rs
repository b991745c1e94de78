use std::io::Read;

use liblzma::read::XzDecoder;
use serde_json::json;
use talos_cloud_emulator_world::Running;

use crate::client::{Client, Reply, send};
use crate::site::located;
use crate::with;

const DISK: &str = "C/disks/upload";
const MIB: usize = 1 << 20;

impl Client {
    async fn download(&self) -> Vec<u8> {
        let factory = self.world.factory_url();
        let schematic = send(self.http.post(format!("{factory}/schematics")).body("{}")).await.body;
        let url = format!("{factory}/image/{}/v1.13.9/azure-amd64.vhd.xz", schematic["id"].as_str().unwrap());
        let (packed, mut disk) = (self.http.get(url).send().await.unwrap().bytes().await.unwrap(), Vec::new());
        XzDecoder::new_multi_decoder(&packed[..]).read_to_end(&mut disk).unwrap();
        disk
    }

    async fn open_upload(&self, length: usize) -> String {
        let properties = json!({
            "creationData": {"createOption": "Upload", "uploadSizeBytes": length},
            "hyperVGeneration": "V2",
            "supportedCapabilities": {"diskControllerTypes": "SCSI, NVMe"},
        });
        self.make(DISK, located(properties)).await;
        let first =
            self.post(&format!("{DISK}/beginGetAccess"), json!({"access": "Write", "durationInSeconds": 3600})).await;
        self.follow(first.header("location")).await.body["accessSAS"].as_str().unwrap().to_owned()
    }

    async fn put_page(&self, url: &str, offset: usize, bytes: &[u8]) -> Reply {
        let range = format!("bytes={offset}-{}", offset + bytes.len() - 1);
        let request = self.http.put(format!("{url}&comp=page")).header("x-ms-page-write", "update");
        send(request.header("x-ms-range", range).body(bytes.to_vec())).await
    }

    async fn close_upload(&self) -> Reply {
        self.outcome(&self.post(&format!("{DISK}/endGetAccess"), json!({})).await).await
    }
}

#[tokio::test]
async fn an_upload_boots_only_if_every_page_with_data_arrived() {
    for (lost, code) in [(None, ""), (Some(3), "OSProvisioningTimedOut")] {
        let (client, version) = (Client::with_site().await, "C/galleries/g/images/talos/versions/2.0.0");
        let disk = client.download().await;
        let (url, zeros) = (client.open_upload(disk.len()).await, vec![0; MIB]);
        for (index, page) in disk.chunks(MIB).enumerate().filter(|(index, page)| *page != zeros && Some(*index) != lost)
        {
            assert_eq!(client.put_page(&url, index * MIB, page).await.status, 201);
        }
        let body = located(json!({"storageProfile": {"osDiskImage": {"source": client.to(DISK)}}}));
        assert_eq!(client.put(version, body.clone()).await.code(), "OperationNotAllowed");
        assert_eq!(client.close_upload().await.code(), "");
        let made = client.make(version, body).await;
        assert_eq!(made["properties"]["publishingProfile"]["targetRegions"][0]["name"], "UK South");
        client.delete(DISK).await;

        client.make("N/networkInterfaces/m", client.interface(json!({}))).await;
        let machine = with(client.machine("m"), [("/properties/storageProfile/imageReference", client.to(version))]);
        assert_eq!(client.outcome(&client.put("C/virtualMachines/m", machine).await).await.code(), code);
        let runs =
            matches!(&client.world.machines()[0].running, Running::Talos { version, .. } if version == "v1.13.9");
        assert_eq!(runs, lost.is_none());
    }
}

#[tokio::test]
async fn an_open_upload_takes_only_whole_sectors_and_blocks_deletion() {
    let client = Client::start().await;
    let url = client.open_upload(20 * MIB + 512).await;
    for (offset, length, status) in [(0, 512, 201), (1, 512, 416), (20 * MIB, 1024, 416), (0, 4 * MIB + 512, 413)] {
        assert_eq!(client.put_page(&url, offset, &vec![1; length]).await.status, status, "{offset} {length}");
    }
    assert_eq!(client.delete(DISK).await.code(), "OperationNotAllowed");
    assert_eq!(client.follow(client.delete("").await.header("location")).await.code(), "ResourceGroupDeletionBlocked");
    assert_eq!(client.close_upload().await.code(), "BadRequest", "it has no footer");
    assert_eq!(client.put_page(&url, 0, &[1; 512]).await.status, 403);
    assert_eq!(client.delete(DISK).await.status, 202);
}
