"""WDCNN (Zhang et al., 2017): a convolutional network with wide first-layer kernels, on 2,048 raw samples."""

from torch import Tensor, nn

FRAME_LENGTH = 2048


def _build_conv_block(
    in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1, padding: int = 1
) -> nn.Module:
    return nn.Sequential(
        nn.Conv1d(in_channels, out_channels, kernel_size, stride, padding),
        nn.BatchNorm1d(out_channels),
        nn.ReLU(),
        nn.MaxPool1d(2),
    )


class WDCNN(nn.Module):
    """Maps frames of shape (batch, FRAME_LENGTH) to logits."""

    def __init__(self, label_count: int = 10) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            nn.Unflatten(1, (1, FRAME_LENGTH)),
            _build_conv_block(1, 16, kernel_size=64, stride=16, padding=24),
            _build_conv_block(16, 32),
            _build_conv_block(32, 64),
            _build_conv_block(64, 64),
            _build_conv_block(64, 64, padding=0),
            nn.Flatten(),
            nn.Linear(3 * 64, 100),
            nn.BatchNorm1d(100),
            nn.ReLU(),
        )
        self.classifier = nn.Linear(100, label_count)

    def forward(self, frames: Tensor) -> Tensor:
        return self.classifier(self.encoder(frames))
