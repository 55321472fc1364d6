module {
  func.func @main(%arg0: tensor<3xf64>) -> (tensor<3xf64>) {
    %c0 = stablehlo.constant dense<49.0> : tensor<3xf64>
    %1 = stablehlo.divide %arg0, %c0 {zymase.exact} : tensor<3xf64>
    return %1 : tensor<3xf64>
  }
}
