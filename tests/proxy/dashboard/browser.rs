//! Real Chromium at a phone's size, worked by finger and keyboard over its DevTools pipe.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use pdns_crawl::{Call, DevTools, Running};
use pdns_testbed::eventually;
use serde_json::{Value, json};
use tokio::time::timeout;

/// It finds no host but loopback, so that nothing of its own leaves the machine.
const FLAGS: [&str; 5] = [
    "--host-resolver-rules=MAP pir.example 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--ignore-certificate-errors",
    "--no-proxy-server",
    "--no-sandbox",
    "--hide-scrollbars",
];
const MAX_TABS: usize = 60;
pub(crate) const PHONE: u32 = 360;
/// The first control whose label, as a screen reader would say it, begins with `label`.
const FIND: &str = "label => [...document.querySelectorAll('a, button, input, select')].find(it =>
    (it.ariaLabel ?? it.labels?.[0]?.innerText ?? it.innerText).startsWith(label))";

/// A place on the screen.
pub(crate) type Spot = Value;

pub(crate) struct Browser {
    devtools: DevTools,
    session: Option<String>,
    calls: u64,
    _process: Running,
}

impl Browser {
    pub(crate) async fn start() -> Result<Self> {
        let (process, devtools) = pdns_crawl::Browser::find(None)?.start(&FLAGS)?;
        let mut browser = Self {
            devtools,
            session: None,
            calls: 0,
            _process: process,
        };
        let tab = browser
            .call("Target.createTarget", json!({"url": "about:blank"}))
            .await?;
        let attach = json!({"targetId": tab["targetId"], "flatten": true});
        let attached = browser.call("Target.attachToTarget", attach).await?;
        browser.session = attached["sessionId"].as_str().map(Into::into);
        browser.resize(PHONE).await?;
        Ok(browser)
    }

    pub(crate) async fn resize(&mut self, width: u32) -> Result<()> {
        let screen = json!({"width": width, "height": 740, "deviceScaleFactor": 1, "mobile": width == PHONE});
        self.call("Emulation.setDeviceMetricsOverride", screen)
            .await
            .map(drop)
    }

    pub(crate) async fn call(&mut self, method: &'static str, params: Value) -> Result<Value> {
        self.calls += 1;
        let call = Call {
            id: self.calls,
            session_id: self.session.clone(),
            method,
            params,
        };
        self.devtools.send(vec![call]).await?;
        loop {
            let reply = timeout(Duration::from_secs(120), self.devtools.receive()).await?;
            let mut reply: Value = reply.context("Chromium has ended")?;
            if reply["id"] == self.calls {
                ensure!(reply["error"].is_null(), "{method}: {reply}");
                return Ok(reply["result"].take());
            }
        }
    }

    pub(crate) async fn value(&mut self, expression: &str) -> Result<Value> {
        let mut reply = self
            .call("Runtime.evaluate", json!({"expression": expression}))
            .await?;
        ensure!(reply["exceptionDetails"].is_null(), "{expression}: {reply}");
        Ok(reply["result"]["value"].take())
    }

    /// This and the other steps that lead to a new page return its text.
    pub(crate) async fn open(&mut self, url: &str) -> Result<String> {
        self.value("window.isOld = true").await?;
        self.call("Page.navigate", json!({"url": url})).await?;
        self.text_with("").await
    }

    pub(crate) async fn reload(&mut self) -> Result<String> {
        self.value("window.isOld = true; location.reload()").await?;
        self.text_with("").await
    }

    /// The page's text, once it has loaded and shows `sign`.
    pub(crate) async fn text_with(&mut self, sign: &str) -> Result<String> {
        let read = "!window.isOld && document.readyState == 'complete' && document.body.innerText";
        eventually(&format!("a new page shows {sign:?}"), async || {
            let text = self.value(read).await.ok()?;
            text.as_str()
                .filter(|text| text.contains(sign))
                .map(Into::into)
        })
        .await
    }

    /// Evaluates `expression`, in which `it` is the control with this label.
    pub(crate) async fn of(&mut self, label: &str, expression: &str) -> Result<Value> {
        let script = format!("(it => {expression})(({FIND})({}))", json!(label));
        let value = self.value(&script).await;
        value.with_context(|| format!("is there a control {label:?}?"))
    }

    /// Scrolls to a control, and says where it then is.
    pub(crate) async fn spot(&mut self, label: &str) -> Result<Spot> {
        let middle = "{ it.scrollIntoView({block: 'nearest'}); const box = it.getClientRects()[0];
            return JSON.stringify({x: box.x + box.width / 2, y: box.y + box.height / 2}) }";
        let spot = self.of(label, middle).await?;
        Ok(serde_json::from_str(spot.as_str().context("no spot")?)?)
    }

    /// Touches the screen, as if long after the page came.
    pub(crate) async fn touch(&mut self, spot: &Spot) -> Result<()> {
        self.value("document.getAnimations().forEach(it => it.finish())")
            .await?;
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({"type": kind, "x": spot["x"], "y": spot["y"], "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event).await?;
        }
        Ok(())
    }

    /// Touches a control that leads to no other page.
    pub(crate) async fn tick(&mut self, label: &str) -> Result<()> {
        let spot = self.spot(label).await?;
        self.touch(&spot).await
    }

    pub(crate) async fn tap(&mut self, label: &str) -> Result<String> {
        self.value("window.isOld = true").await?;
        self.tick(label).await?;
        self.text_with("").await
    }

    /// Replaces what a box holds.
    pub(crate) async fn fill(&mut self, label: &str, text: &str) -> Result<()> {
        self.tick(label).await?;
        self.value("document.activeElement.select()").await?;
        self.call("Input.insertText", json!({"text": text}))
            .await
            .map(drop)
    }

    /// Picks from a menu, which the system draws and no tap reaches.
    pub(crate) async fn pick(&mut self, label: &str, option: &str) -> Result<()> {
        let pick = format!(
            "[...it.options].find(it => it.text == {}).selected = true",
            json!(option)
        );
        self.of(label, &pick).await.map(drop)
    }

    /// Fills a box, and presses Enter.
    pub(crate) async fn send(&mut self, label: &str, text: &str) -> Result<String> {
        self.fill(label, text).await?;
        self.enter().await
    }

    /// Presses Tab until the control with this label has the focus.
    pub(crate) async fn tab_to(&mut self, label: &str) -> Result<()> {
        for _ in 0..MAX_TABS {
            self.press("Tab", 9, "").await?;
            if self.of(label, "it == document.activeElement").await? == true {
                return Ok(());
            }
        }
        anyhow::bail!("the keyboard does not reach {label:?}")
    }

    pub(crate) async fn enter(&mut self) -> Result<String> {
        self.value("window.isOld = true").await?;
        self.press("Enter", 13, "\r").await?;
        self.text_with("").await
    }

    pub(crate) async fn press(&mut self, key: &str, code: u8, text: &str) -> Result<()> {
        let key =
            json!({"type": "keyDown", "key": key, "windowsVirtualKeyCode": code, "text": text});
        self.call("Input.dispatchKeyEvent", key).await.map(drop)
    }
}
