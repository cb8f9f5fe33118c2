//! The handlers and the command line, with no cluster.

use std::process::Command;

use evenkeel::testing::{Review, RoundTrips};
use widget_operator::webhooks::{versions, webhooks};
use widget_operator::widget::v1;

fn widget(replicas: u32, color: Option<&str>) -> v1::Widget {
    v1::Widget::new("test", v1::WidgetSpec { replicas, color: color.map(Into::into) })
}

#[tokio::test]
async fn a_widget_is_blue_unless_it_says_otherwise() {
    for (given, expected) in [(None, "blue"), (Some("red"), "red")] {
        let reply = Review::create(&widget(1, given))
            .send(&webhooks(), "default.widgets.example.com")
            .await;
        assert_eq!(reply.object::<v1::Widget>().spec.color.as_deref(), Some(expected));
    }
}

#[tokio::test]
async fn more_than_ten_replicas_are_denied() {
    for (replicas, denial) in [(10, None), (11, Some("spec.replicas: must be at most 10"))] {
        let review = Review::update(&widget(1, None), &widget(replicas, None));
        assert_eq!(review.send(&webhooks(), "validate.widgets.example.com").await.denial(), denial);
    }
}

#[tokio::test]
async fn conversion_loses_nothing() {
    RoundTrips::of(versions()).assert().await;
}

#[test]
fn the_manifests_are_the_same_bytes_on_every_run() {
    let print = || {
        let args = [
            "manifests",
            "--namespace",
            "widgets",
            "--image",
            "example.com/widgets:1",
            "--replicas",
            "3",
        ];
        String::from_utf8(
            Command::new(env!("CARGO_BIN_EXE_widget-operator")).args(args).output().unwrap().stdout,
        )
        .unwrap()
    };
    assert!(print().contains("replicas: 3"));
    assert_eq!(print(), print());
}
