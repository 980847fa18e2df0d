# A CloudFormation template of the permissions that cluster.yaml needs. An administrator runs this
# once for each bucket:
#
#   aws cloudformation deploy --template-file clusters/aws-iam.yaml --stack-name engine \
#     --capabilities CAPABILITY_NAMED_IAM --parameter-overrides Bucket=BUCKET
#
# It makes the instance profiles engine-head and engine-worker, for cluster.yaml, and two policies
# to attach to people: engine-launch to run sweeps, and engine-read to look at results.
AWSTemplateFormatVersion: "2010-09-09"
Description: Permissions for engine's clusters
Parameters:
  Bucket:
    Type: String
    Description: The name of an existing bucket, for data and results

Resources:
  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: sts:AssumeRole, Principal: {Service: ec2.amazonaws.com}}
      Policies:
        - PolicyName: worker
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [s3:ListBucket, s3:GetObject, s3:PutObject, s3:DeleteObject, s3:AbortMultipartUpload]
                Resource:
                  - Fn::Sub: arn:${AWS::Partition}:s3:::${Bucket}
                  - Fn::Sub: arn:${AWS::Partition}:s3:::${Bucket}/*
  WorkerProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      InstanceProfileName: {Fn::Sub: "${AWS::StackName}-worker"}
      Roles: [{Ref: WorkerRole}]

  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: sts:AssumeRole, Principal: {Service: ec2.amazonaws.com}}
      Policies:
        - PolicyName: head
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [s3:ListBucket, s3:GetObject, s3:PutObject, s3:DeleteObject, s3:AbortMultipartUpload]
                Resource:
                  - Fn::Sub: arn:${AWS::Partition}:s3:::${Bucket}
                  - Fn::Sub: arn:${AWS::Partition}:s3:::${Bucket}/*
              - Effect: Allow
                Action: [ec2:DescribeInstances, ec2:RunInstances, ec2:CreateTags]
                Resource: "*"
              - Effect: Allow
                Action: [ec2:TerminateInstances]
                Resource: "*"
                Condition: {StringLike: {aws:ResourceTag/ray-cluster-name: "*"}}
              - Effect: Allow
                Action: [iam:PassRole]
                Resource: [{Fn::GetAtt: [WorkerRole, Arn]}]
              # An account's first spot request makes this role.
              - Effect: Allow
                Action: [iam:CreateServiceLinkedRole]
                Resource: "*"
                Condition: {StringEquals: {iam:AWSServiceName: spot.amazonaws.com}}
  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      InstanceProfileName: {Fn::Sub: "${AWS::StackName}-head"}
      Roles: [{Ref: HeadRole}]

  LaunchPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      ManagedPolicyName: {Fn::Sub: "${AWS::StackName}-launch"}
      Description: ray up, ray down and every engine command
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [s3:ListBucket, s3:GetObject, s3:PutObject, s3:DeleteObject, s3:AbortMultipartUpload]
            Resource:
              - Fn::Sub: arn:${AWS::Partition}:s3:::${Bucket}
              - Fn::Sub: arn:${AWS::Partition}:s3:::${Bucket}/*
          - Effect: Allow
            Action:
              - ec2:AuthorizeSecurityGroupIngress
              - ec2:CreateKeyPair
              - ec2:CreateSecurityGroup
              - ec2:CreateTags
              - ec2:DescribeInstances
              - ec2:DescribeInstanceTypes
              - ec2:DescribeKeyPairs
              - ec2:DescribeSecurityGroups
              - ec2:DescribeSubnets
              - ec2:RunInstances
            Resource: "*"
          - Effect: Allow
            Action: [ec2:TerminateInstances]
            Resource: "*"
            Condition: {StringLike: {aws:ResourceTag/ray-cluster-name: "*"}}
          - Effect: Allow
            Action: [iam:PassRole]
            Resource: [{Fn::GetAtt: [HeadRole, Arn]}]

  ReadPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      ManagedPolicyName: {Fn::Sub: "${AWS::StackName}-read"}
      Description: engine status, report, best, outputs and ui
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [s3:ListBucket, s3:GetObject]
            Resource:
              - Fn::Sub: arn:${AWS::Partition}:s3:::${Bucket}
              - Fn::Sub: arn:${AWS::Partition}:s3:::${Bucket}/*
