# Add a backbone, the dataset's codec and `radius`;
# the head's input channels follow from the backbone.
model = dict(
    type="BodyPoseEstimator",
    data_preprocessor=dict(
        type="PoseDataPreprocessor",
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
    ),
    head=dict(
        type="HCRNHead",
        hierarchy="lsp",
        deconv_out_channels=(192,),
        deconv_kernel_sizes=(4,),
        conv_out_channels=(128,),
        conv_kernel_sizes=(3,),
    ),
    test_cfg=dict(flip_test=True, flip_mode="heatmap", shift_heatmap=False),
)
