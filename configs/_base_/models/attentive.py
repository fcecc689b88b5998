# Add a backbone; the head's input channels follow from it.
model = dict(
    type="BodyPartSegmentor",
    data_preprocessor=dict(
        type="SegDataPreProcessor",
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        size=(336, 336),
    ),
    decode_head=dict(
        type="AttentiveDecoderHead",
        num_classes=7,
        norm_cfg=dict(type="SyncBN"),
        loss_decode=[
            dict(type="CrossEntropyLoss", avg_non_ignore=True),
            dict(type="BatchedLovaszLoss"),
        ],
    ),
    train_cfg=dict(),
    test_cfg=dict(mode="whole"),
)
